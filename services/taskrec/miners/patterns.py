"""The result of `taskrec.mine`."""

import os
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from taskrec.errors import InvalidArgumentError
from taskrec.miners.spmf import format_patterns
from taskrec.plugin import PatternBatch

if TYPE_CHECKING:
    import polars as pl


class Pattern(NamedTuple):
    items: tuple[Hashable, ...]
    support: int


@dataclass(frozen=True, repr=False, eq=False)
class Patterns:
    """Patterns held as arrays. Python objects are made only for those that are iterated over."""

    batch: PatternBatch
    names: Sequence[Hashable]
    support: int
    """The minimum support that was used, as a count."""
    total: int
    """The number of sequences."""
    threads: int = 1

    def __len__(self) -> int:
        return len(self.batch)

    def __repr__(self) -> str:
        return f"<{len(self):,} patterns in at least {self.support:,} of {self.total:,} sequences>"

    def __iter__(self) -> Iterator[Pattern]:
        names = np.fromiter(self.names, object, len(self.names))
        for first in range(0, len(self), 4096):
            part = self.batch.take(np.arange(first, min(first + 4096, len(self))))
            items = tuple(names[part.items].tolist())
            rows = (items[start:stop] for start, stop in pairwise(part.offsets.tolist()))
            yield from map(Pattern, rows, part.supports.tolist())

    def write(self, target: str | os.PathLike[str] | BinaryIO) -> None:
        """Writes SPMF's format, `1 -1 3 -1 #SUP: 7`, to a path or a binary file."""
        chunks = format_patterns(self.batch, self.names, self.threads)
        if not isinstance(target, str | os.PathLike):
            target.writelines(chunks)
            return
        try:
            with Path(target).open("wb") as file:
                file.writelines(chunks)
        except OSError as error:
            raise InvalidArgumentError(str(target), f"cannot be written: {error.strerror}") from None

    def to_polars(self) -> "pl.DataFrame":
        """Columns `items` (a list) and `support`. Items that are not all of one plain type become text."""
        import polars as pl
        import pyarrow as pa

        plain = set(map(type, self.names)) in ({int}, {float}, {bool}, {np.int32}, {np.int64})
        names = pa.array(self.names) if plain else pa.array(map(str, self.names), pa.large_string())
        items = pa.LargeListArray.from_arrays(self.batch.offsets, names.take(self.batch.items))
        return pl.DataFrame({"items": pl.Series(items), "support": self.batch.supports})
