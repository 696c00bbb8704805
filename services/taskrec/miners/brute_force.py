"""What the constraints mean, written to be obviously right. It is for tiny inputs only."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, pairwise

from taskrec.plugin import Constraints, Sequences

Supports = dict[tuple[int, ...], int]


def brute_force(sequences: Sequences, constraints: Constraints) -> Supports:
    supports: Counter[tuple[int, ...]] = Counter()
    for row, weight in zip(sequences.to_lists(), sequences.weights.tolist(), strict=True):
        supports.update(dict.fromkeys(_subsequences(row, constraints.max_gap), weight))
    frequent = {
        pattern: support for pattern, support in supports.items() if support >= constraints.min_support
    }

    def passes(pattern: tuple[int, ...]) -> bool:
        longer = (
            frequent[other] for other in frequent if len(other) > len(pattern) and _holds(other, pattern)
        )
        return (
            constraints.min_length <= len(pattern) <= (constraints.max_length or len(pattern))
            and set(pattern).issuperset(constraints.must_hold)
            and set(pattern).isdisjoint(constraints.must_not_hold)
            and not (constraints.maximal and any(longer))
            and not (constraints.closed and frequent[pattern] in longer)
        )

    ranked = sorted(filter(passes, frequent), key=lambda pattern: (-frequent[pattern], len(pattern), pattern))
    return {pattern: frequent[pattern] for pattern in ranked[: constraints.top_k]}


def _subsequences(row: Sequence[int], max_gap: int | None) -> set[tuple[int, ...]]:
    return {
        tuple(row[position] for position in positions)
        for length in range(1, len(row) + 1)
        for positions in combinations(range(len(row)), length)
        if max_gap is None or all(later - earlier <= max_gap for earlier, later in pairwise(positions))
    }


def _holds(longer: Sequence[int], pattern: Sequence[int]) -> bool:
    rest = iter(longer)
    return all(item in rest for item in pattern)
