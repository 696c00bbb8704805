"""The database and the file system that all services share."""

from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL

from taskrec.errors import FailedPreconditionError, InvalidArgumentError
from taskrec.storage.database import Database
from taskrec.storage.folder import Folder
from taskrec.storage.schema import migrate


@dataclass(frozen=True)
class Stores:
    database: Database
    files: Folder
    cache: Path
    """A local folder for what can be made again."""

    @classmethod
    def open(cls, data_dir: str | Path, database_url: str = "", files_url: str = "") -> "Stores":
        """Keeps in `data_dir`, for its owner's eyes only, whatever has no URL of its own."""
        root = Path(data_dir).resolve()
        try:
            files = Folder.at(files_url or root / "files")
        except (OSError, ValueError):
            raise InvalidArgumentError(
                "files_url", "is not a path or a reachable s3://bucket/prefix"
            ) from None
        try:
            for folder in (root, root / "cache", *([Path(files.path)] if files.is_local else [])):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not database_url and not (root / "taskrec.db").exists():
                (root / "taskrec.db").touch(mode=0o600)
        except OSError as error:
            raise FailedPreconditionError(f"cannot use {root} as a data folder: {error.strerror}") from None
        database = Database(database_url or URL.create("sqlite", database=str(root / "taskrec.db")))
        migrate(database)
        return cls(database, files, root / "cache")

    def folder_of(self, dataset_id: str) -> Folder:
        return self.files / "datasets" / dataset_id

    def close(self) -> None:
        self.database.close()
