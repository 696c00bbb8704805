"""Keeps a folder with SQLite to one writer. The locks are the kernel's, so they end with their process.

Each service has a file. A server holds those of its services, and writes its address in them. Ingestion
and mining hold theirs alone, while the others may have replicas. Commands share those two files, which
keeps servers out, and a command that writes holds a further one alone.
"""

import fcntl
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from taskrec.errors import FailedPreconditionError
from taskrec.settings import Settings

WRITERS = ("ingestion", "mining")


@contextmanager
def lock_for_server(settings: Settings, services: Collection[str]) -> Iterator[None]:
    modes = {name: fcntl.LOCK_EX if name in WRITERS else fcntl.LOCK_SH for name in services}
    with _hold(settings, modes, "stop it, or choose another --data-dir") as files:
        for file in files:
            file.truncate(0)
            print(settings.listen, file=file, flush=True)
        yield


@contextmanager
def lock_for_command(settings: Settings, *, writes: bool) -> Iterator[None]:
    modes = dict.fromkeys(WRITERS, fcntl.LOCK_SH) | ({"command": fcntl.LOCK_EX} if writes else {})
    with _hold(settings, modes, "add --server {address}"):
        yield


@contextmanager
def _hold(settings: Settings, modes: dict[str, int], advice: str) -> Iterator[list[IO[str]]]:
    if settings.database_url and not settings.database_url.startswith("sqlite"):
        modes = {}
    folder = settings.data_dir
    with ExitStack() as stack:
        files = [stack.enter_context(_open(folder, name)) for name in modes]
        for file, (name, mode) in zip(files, modes.items(), strict=True):
            if _take(file, mode):
                continue
            stack.close()
            if name == "command" or not (address := _holder(folder, name, fcntl.LOCK_SH)):
                raise FailedPreconditionError(f"{folder} is in use by another taskrec command; let it finish")
            address = _holder(folder, "gateway", fcntl.LOCK_EX) or address
            address = address.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:")
            raise FailedPreconditionError(
                f"{folder} is in use by the server at {address}; {advice.format(address=address)}"
            )
        yield files


def _open(folder: Path, name: str) -> IO[str]:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "locks").mkdir(exist_ok=True)
        return (folder / "locks" / name).open("a+")
    except OSError as error:
        raise FailedPreconditionError(f"cannot use {folder} as the data folder: {error.strerror}") from None


def _take(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _holder(folder: Path, name: str, mode: int) -> str:
    """The address in the file, if a lock on it stands in the way of `mode`."""
    with _open(folder, name) as file:
        file.seek(0)
        return "" if _take(file, mode) else file.readline().strip()
