"""The default miner: a best-first search over pseudo-projections."""

import heapq
from collections.abc import Callable, Iterator

import numpy as np

from taskrec.plugin import Constraints, Miner, PatternBatch, PatternMiner, Run, Sequences, hookimpl


class Auto(PatternMiner):
    name = "auto"
    applies = frozenset({"min_length", "max_length", "top_k"})

    def mine(self, sequences: Sequences, constraints: Constraints, run: Run) -> Iterator[PatternBatch]:
        ends, found = sequences.offsets[1:], []
        heap = [(0, 0, (), np.arange(len(ends)), sequences.offsets[:-1])]
        while heap and len(found) != constraints.top_k and not run.cancel[0]:
            support, length, pattern, rows, starts = heapq.heappop(heap)
            if length >= constraints.min_length:
                found.append((pattern, -support))
            if length == constraints.max_length:
                continue
            lengths = ends[rows] - starts
            owners = np.repeat(rows, lengths)
            at = np.arange(len(owners)) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
            first = np.unique(sequences.items[at].astype(np.int64) << 32 | owners, return_index=True)[1]
            at, owners = at[first], owners[first]
            items = sequences.items[at]
            supports = np.bincount(items, sequences.weights[owners])
            for item in np.flatnonzero(supports >= constraints.min_support).tolist():
                has = items == item
                heapq.heappush(
                    heap, (-int(supports[item]), length + 1, (*pattern, item), owners[has], at[has] + 1)
                )
        yield PatternBatch.from_lists(found)


@hookimpl
def register_miners(register: Callable[[Miner], None]) -> None:
    register(Auto())
