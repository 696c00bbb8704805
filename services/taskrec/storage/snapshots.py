"""A dataset's events and rules at one moment, readable from any machine with no database."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from taskrec.errors import FailedPreconditionError
from taskrec.storage import history
from taskrec.storage.folder import Folder
from taskrec.storage.formats import check_format
from taskrec.storage.history import HistoryFile, read_files, since

FORMAT = 1
SMALL_LOG = 100_000
_LAPSED = "the snapshot's files are gone: its lease lapsed, or its dataset was deleted"


@dataclass(frozen=True)
class Partition:
    """All events of the visitors whose hashes lie from `first` to `last`."""

    files: tuple[HistoryFile, ...]
    first: int
    last: int
    horizon: int | None

    def read(self) -> pl.DataFrame:
        """Events in no particular order. `user` and `session` are hashes of the ids, or 0 for none."""
        plain = ("timestamp", "arrival", "url", "action", "is_request")
        visitor, session = pl.col("visitor"), pl.col("session")
        user = pl.when(visitor != ~session).then(visitor).otherwise(0).alias("user")
        return self.read_stored(("visitor", "session", *plain)).select(visitor, user, session, *plain)

    def read_stored(self, columns: Sequence[str] = history.COLUMNS) -> pl.DataFrame:
        try:
            return since(read_files(self.files, columns, self.first, self.last), self.horizon)
        except FileNotFoundError:
            raise FailedPreconditionError(_LAPSED) from None


@dataclass(frozen=True)
class Snapshot:
    files: list[HistoryFile]
    time: int
    """When it was taken. Users erased before then are not in it."""
    events: int
    last_arrival: int
    last_timestamp: int
    horizon: int | None
    complete: dict[str, str] | None
    singles: dict[str, str | None]

    @classmethod
    def open(cls, dataset_folder: Folder, snapshot_id: str) -> "Snapshot":
        try:
            manifest = json.loads((dataset_folder / "snapshots").read(f"{snapshot_id}.json"))
        except FileNotFoundError:
            raise FailedPreconditionError(_LAPSED) from None
        check_format("the snapshot", manifest.pop("format"), FORMAT)
        files = [HistoryFile(dataset_folder / "history", **file) for file in manifest.pop("files")]
        return cls(files, **manifest)

    def save(self, dataset_folder: Folder, snapshot_id: str) -> None:
        files = [
            {name: value for name, value in vars(file).items() if name != "folder"} for file in self.files
        ]
        manifest = vars(self) | {"format": FORMAT, "files": files}
        (dataset_folder / "snapshots").write(f"{snapshot_id}.json", json.dumps(manifest).encode())

    @property
    def partitions(self) -> list[Partition]:
        """Equal ranges of visitors. Their number depends only on the number of events."""
        bits = max(1, math.ceil(math.log2(self.events / history.FILE_ROWS))) if self.events > SMALL_LOG else 0
        width = 2 ** (64 - bits)
        ranges = ((first, first + width - 1) for first in range(0, 2**64, width))
        return [
            Partition(
                tuple(file for file in self.files if file.overlaps(first, last)), first, last, self.horizon
            )
            for first, last in ranges
        ]
