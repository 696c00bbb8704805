"""Spreads the search over threads, and narrows it for `top_k`."""

from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field, fields, replace

import numpy as np
from numpy.typing import NDArray

from taskrec.plugin import SAME_STEP, Constraints, PatternBatch, PatternMiner, Run, Sequences, steps_ascend
from taskrec_miners.search.branch import Branch
from taskrec_miners.search.pruning import PAIR_SIDE
from taskrec_miners.search.state import BRANCH, ROWS
from taskrec_miners.search.tuning import Tuning
from taskrec_miners.search.walk import walk

_POLL_SECONDS = 0.05


@dataclass
class _Search:
    sequences: Sequences
    tuning: Tuning
    run: Run
    bar: PatternBatch = field(default_factory=lambda: PatternBatch.from_lists([]))
    """If not empty, patterns that rank below its last one are skipped. It may be raised between batches."""
    pairs: NDArray[np.uint8] | None = None
    """Which items often follow which. It too may be set between batches."""
    capped: bool = False
    """Whether `max_length` cut the last search short."""

    def batches(self, constraints: Constraints) -> Generator[PatternBatch, None, None]:
        """Branches advance a slice at a time, and pause and split whenever a thread runs out of them."""
        flags, threads = np.zeros(2, np.uint8), self.run.threads
        wanted = threads + threads // 4 + 1 if threads > 1 else 1
        # Slices start short, and stay so for `top_k`, since the bar and the pairs are passed on between them.
        work, most_work = (
            self.tuning.slice_work // 128 + 1,
            self.tuning.slice_work // (8 if constraints.top_k else 1),
        )
        self.capped = False
        with ThreadPoolExecutor(threads, "miner") as pool:
            try:
                root = Branch(self.sequences, constraints, self.tuning, flags)
                running = {pool.submit(root.advance, work, self.bar, self.pairs): root}
                while running and not self.run.cancel[0]:
                    finished = wait(running, _POLL_SECONDS, FIRST_COMPLETED).done
                    batches = [future.result() for future in finished]
                    paused = [running.pop(future) for future in finished]
                    self.capped |= any(branch.capped for branch in paused)
                    paused, work = [branch for branch in paused if not branch.done], min(2 * work, most_work)
                    while paused:
                        branch = paused.pop(0)
                        if len(running) + len(paused) + 1 < wanted and (other := branch.split()):
                            paused += [branch, other]
                        else:
                            running[pool.submit(branch.advance, work, self.bar, self.pairs)] = branch
                    flags[1] = len(running) < threads
                    yield from filter(len, batches)
            finally:
                flags[0] = 1

    def everything(self, constraints: Constraints) -> Iterator[PatternBatch]:
        """Finding the frequent pairs repeats the top of the search, so it waits until that proves deep."""
        # Gaps and times rule out pruning by siblings, and closed patterns may be far fewer than the pairs.
        prunes = not (constraints.bounds_distances or constraints.closed or constraints.maximal)
        # Rows find the pairs of each frame for themselves.
        prunes &= self.tuning.layout != ROWS or self.sequences.has_itemsets
        deep_items = 0
        with closing(self.batches(constraints)) as batches:
            for batch in batches:
                yield batch
                deep_items += len(batch.items) - 3 * len(batch)
                if deep_items > self.tuning.pairs_after and self.pairs is None and prunes:
                    self.pairs = self._frequent_pairs(constraints)

    def _frequent_pairs(self, constraints: Constraints) -> NDArray[np.uint8]:
        pairs = np.zeros((PAIR_SIDE, PAIR_SIDE), np.uint8)
        wanted = Constraints(constraints.min_support, 2, 2, must_not_hold=constraints.must_not_hold)
        for batch in _Search(self.sequences, self.tuning, self.run).batches(wanted):
            earlier, later = batch.items[::2], batch.items[1::2]
            bits = (1 << (later >= SAME_STEP)).astype(np.uint8)
            np.bitwise_or.at(pairs, (earlier % PAIR_SIDE, later % PAIR_SIDE), bits)
        return pairs

    def best(self, constraints: Constraints, k: int) -> PatternBatch:
        """Searches to twice the length each time.

        Short patterns set a high bar early. Without it, one long repetitive sequence could hold the search
        among countless long patterns that short ones then displace.
        """
        length = max(2, constraints.min_length)
        while True:
            length = min(length, constraints.max_length or length)
            found: list[PatternBatch] = []
            with closing(self.batches(replace(constraints, max_length=length))) as batches:
                for batch in batches:
                    found.append(batch)
                    if sum(map(len, found)) > k + k // 4:
                        self.bar = PatternBatch.join(found).best(k)
                        found = [self.bar]
            best = PatternBatch.join(found).best(k)
            if not self.capped or length == constraints.max_length or self.run.cancel[0]:
                return best
            self.bar = best if len(best) == k else self.bar
            length *= 2


class SearchMiner(PatternMiner):
    """A miner that applies every constraint. Subclasses give it a name and a tuning."""

    applies = frozenset(field.name for field in fields(Constraints)) - {"min_support"}
    itemsets = True
    tuning: Tuning

    def mine(self, sequences: Sequences, constraints: Constraints, run: Run) -> Iterator[PatternBatch]:
        _check(sequences)
        # A cold kernel compiles here, where Ctrl-C can interrupt it, rather than on a thread.
        finished = np.zeros(1, BRANCH)
        finished["depth"] = -1
        walk(finished.ctypes.data)
        search = _Search(sequences, self.tuning, run)
        if constraints.top_k:
            yield search.best(constraints, constraints.top_k)
        else:
            yield from search.everything(constraints)


def _check(sequences: Sequences) -> None:
    """The kernel checks no bounds, so arrays that break the contract must not reach it."""
    offsets, items, weights = sequences.offsets, sequences.items, sequences.weights
    is_whole = len(offsets) == len(weights) + 1 and offsets[0] >= 0 and offsets[-1] <= len(items)
    if not is_whole or (offsets[1:] < offsets[:-1]).any():
        raise ValueError("the offsets do not match the items and weights")
    ids = items & ~SAME_STEP if sequences.has_itemsets else items
    if ids.min(initial=0) < 0 or ids.max(initial=-1) >= sequences.alphabet or weights.min(initial=0) < 0:
        raise ValueError("an item is outside the alphabet, or a weight is negative")
    if ids is not items and not steps_ascend(offsets, items):
        raise ValueError("a step's items are not in ascending order")
    if sequences.times is not None and len(sequences.times) != len(items):
        raise ValueError("the times do not match the items")
