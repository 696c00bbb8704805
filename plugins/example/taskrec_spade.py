"""SPADE (Zaki, 2001): finds a support by joining the id-lists of two patterns that share a prefix."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from taskrec.plugin import Constraints, ListMiner, Miner, Option, Run, hookimpl

IdList = dict[int, list[int]]
"""For each sequence that holds a pattern, the positions where the pattern can end."""
Family = dict[tuple[int, ...], IdList]
"""Patterns that differ only in their last item."""


class Spade(ListMiner):
    name = "spade"
    contract = 1
    applies = frozenset({"max_length"})
    options = (Option("breadth_first", False, "Finish each length before the next. It takes more memory."),)

    def find(
        self, sequences: list[list[int]], weights: list[int], constraints: Constraints, run: Run
    ) -> Iterator[tuple[tuple[int, ...], int]]:
        def support(id_list: IdList) -> int:
            return sum(weights[sequence] for sequence in id_list)

        def frequent(family: Family) -> Family:
            return {
                pattern: ids for pattern, ids in family.items() if support(ids) >= constraints.min_support
            }

        families = deque([frequent(single_items(sequences))])
        while families:
            family = families.popleft() if run.options["breadth_first"] else families.pop()
            for pattern, id_list in family.items():
                yield pattern, support(id_list)
                if len(pattern) != constraints.max_length:
                    joined = {(*pattern, other[-1]): join(id_list, ids) for other, ids in family.items()}
                    families.append(frequent(joined))


def single_items(sequences: list[list[int]]) -> Family:
    family: Family = defaultdict(dict)
    for sequence, items in enumerate(sequences):
        for position, item in enumerate(items):
            family[item,].setdefault(sequence, []).append(position)
    return family


def join(earlier: IdList, later: IdList) -> IdList:
    """The temporal join: where `later` ends after `earlier` has first ended."""
    return {
        sequence: ends
        for sequence in earlier.keys() & later.keys()
        if (ends := later[sequence][bisect_right(later[sequence], earlier[sequence][0]) :])
    }


@hookimpl
def register_miners(register: Callable[[Miner], None]) -> None:
    register(Spade())
