"""The result of `taskrec.mine`."""

import os
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self

import numpy as np

from taskrec.data.arrays import Array, Longs, offsets_of
from taskrec.errors import InvalidArgumentError, ResourceExhaustedError
from taskrec.miners.inputs import NamedSequences
from taskrec.miners.listing import Columns, Listing, spelled
from taskrec.miners.matching import ItemIndex
from taskrec.miners.naming import Steps, named_column, named_tuples
from taskrec.miners.rules import Rules, find_rules
from taskrec.miners.sources import renamed, sequences_of
from taskrec.miners.spmf import format_patterns
from taskrec.plugin import Constraints, PatternBatch

if TYPE_CHECKING:
    import polars as pl

MOST_CELLS = 500_000_000
"""The most ones in a matrix of sequences and patterns."""


class Pattern(NamedTuple):
    items: Steps
    support: int


@dataclass(frozen=True, repr=False, eq=False)
class Patterns(Listing[Pattern]):
    """Patterns, with the sequences and the constraints that they were mined from."""

    parts: list[PatternBatch]
    """In order. They are joined only when `batch` is first read, which writing does not do."""
    source: NamedSequences
    constraints: Constraints
    threads: int = 1
    lifts: Array | None = None
    """For notable patterns, the lift of each one's weakest step."""

    @property
    def batch(self) -> PatternBatch:
        if len(parts := self.parts[:]) != 1:
            parts = self.parts[:] = [PatternBatch.join(parts)]
        return parts[0]

    @property
    def names(self) -> Sequence[Hashable]:
        return self.source.names

    @property
    def support(self) -> int:
        """The minimum support that was used, as a count."""
        return self.constraints.min_support

    @property
    def total(self) -> int:
        """The number of sequences."""
        return int(self.source.sequences.weights.sum())

    @property
    def sequence_keys(self) -> Sequence[Hashable]:
        """What each row of `matrix()` stands for: a value of the table's column, or a place in the input."""
        return range(len(self.source.sequences.weights)) if self.source.keys is None else self.source.keys

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def summary(self) -> str:
        kind = "notable " * (self.lifts is not None) + "pattern" + "s" * (len(self) != 1)
        least = self.batch.supports.min() if self.constraints.top_k and len(self) else self.support
        return f"{len(self):,} {kind} in at least {least:,} of {self.total:,} sequences"

    def by_support(self) -> Self:
        """The highest supports first, and then the shortest patterns."""
        return self._take(np.lexsort((np.diff(self.batch.offsets), -self.batch.supports)))

    def rules(self, min_confidence: float = 0, min_lift: float = 0) -> Rules:
        """A rule for each pattern of two steps or more: its last step follows the steps before it."""
        return find_rules(self.batch, self.source, self.constraints, min_confidence, min_lift)

    def matrix(self, sequences: Any = None, **columns: Any) -> Any:
        """A SciPy sparse array of sequences by patterns, with a 1 where the one holds the other.

        Args:
            sequences: Others than those that were mined, such as a test set, in any form that `mine` takes.
            columns: `sequence`, `item` and `time`, as for `mine`.
        """
        from scipy import sparse

        source = self.source
        if sequences is not None:
            source = sequences_of(sequences, **{"itemsets": self.source.itemsets, **columns})
            source = renamed(source, self.source, self.constraints)
        rows = len(source.sequences.weights)
        index = ItemIndex(replace(source.sequences, weights=np.ones(rows, np.int64)), self.constraints)
        counts, holders = index.holders(self.batch, MOST_CELLS)
        if (cells := counts.sum()) > MOST_CELLS:
            problem = f"the matrix would hold {cells:,} ones, and at most {MOST_CELLS:,} are allowed"
            raise ResourceExhaustedError(f"{problem}; take fewer patterns, such as the closed ones")
        # scikit-learn's trees and SVMs take only 32-bit indices.
        parts = np.ones(cells, np.float32), holders, offsets_of(counts).astype(np.int32)
        return sparse.csc_array(parts, shape=(rows, len(self))).tocsr()

    def write(self, target: str | os.PathLike[str] | BinaryIO) -> None:
        """Writes SPMF's format, `1 2 -1 3 -1 #SUP: 7`, to a path or a binary file."""
        chunks = format_patterns(self.parts[:], self.names, self.threads)
        if not isinstance(target, str | os.PathLike):
            target.writelines(chunks)
            return
        try:
            with Path(target).open("wb") as file:
                file.writelines(chunks)
        except OSError as error:
            raise InvalidArgumentError(str(target), f"cannot be written: {error.strerror}") from None

    def columns(self) -> Columns:
        texts = [spelled(pattern.items, self.source.itemsets) for pattern in self]
        return {"pattern": texts, **{name: values.tolist() for name, values in self.measures().items()}}

    def to_polars(self) -> "pl.DataFrame":
        """Columns `items` (a list), `support` and, for notable patterns, `lift`."""
        import polars as pl

        return pl.DataFrame({"items": named_column(self.batch, self.source), **self.measures()})

    def measures(self) -> dict[str, Array]:
        return {"support": self.batch.supports} | ({} if self.lifts is None else {"lift": self.lifts})

    def _take(self, rows: Longs) -> Self:
        return replace(
            self, parts=[self.batch.take(rows)], lifts=None if self.lifts is None else self.lifts[rows]
        )

    def _rows(self) -> Iterator[Pattern]:
        return map(Pattern, named_tuples(self.batch, self.source), self.batch.supports.tolist())
