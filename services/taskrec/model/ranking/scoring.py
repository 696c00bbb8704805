"""The one compiled pass from sessions to scored candidates. Training takes its rows from it too."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from taskrec.data.arrays import Bools, Floats, Ids
from taskrec.data.kernels import CACHE_LINE, fingerprint, kernel, release_gil, scratch, subroutine, take_gil
from taskrec.data.sessions import NONE
from taskrec.model.ranking import dispatch, features, sources
from taskrec.model.ranking.candidates import choose, draw_rivals, is_own, propose
from taskrec.model.ranking.description import describe
from taskrec.model.ranking.forest import add_trees
from taskrec.model.ranking.hierarchy import Hierarchy
from taskrec.model.ranking.network import add_network
from taskrec.model.ranking.pool import SLOTS, Pool
from taskrec.model.ranking.query import CANDIDATES, QUERY_MEMORY, Cases, Selection, locate, read_query
from taskrec.model.ranking.weights import Weights

BLEND_ROW = len(features.SIGNALS) + sources.blend.SCORE
IN_HISTORY = sources.user.VISITS


class Scored(NamedTuple):
    """Each case's candidates, as [cases, width]. Where there are fewer, the rest are `NONE`."""

    items: Ids
    demands: Ids
    origins: Ids
    own: Bools
    from_history: Bools
    scores: Floats
    """Logarithms of unnormalised probabilities."""
    features: Floats
    """[cases, all_names(), CANDIDATES], of each case's last batch. Unused columns hold anything."""

    @classmethod
    def empty(cls, cases: int, width: int = CANDIDATES) -> "Scored":
        """`width` must be a multiple of `CANDIDATES`."""
        items, demands, origins = np.empty((3, cases, width), np.int32)
        own, from_history = np.empty((2, cases, width), np.bool_)
        size = cases * len(features.all_names()) * CANDIDATES
        memory = np.empty(size + CACHE_LINE, np.float32)
        rows = memory[-memory.ctypes.data % CACHE_LINE // memory.itemsize :][:size]
        rows = rows.reshape(cases, len(features.all_names()), CANDIDATES)
        return cls(items, demands, origins, own, from_history, np.empty((cases, width), np.float32), rows)


@subroutine
def score(weights: Weights, rows: Floats, count: int, scores: Floats) -> None:
    """The third stage: the blend's logarithm, corrected by the network and the trees."""
    for row in range(CANDIDATES):
        scores[row] = 0
    add_network(weights.network, weights.inputs, rows, scores)
    add_trees(weights.forest, rows, scores)
    for row in range(CANDIDATES):
        scores[row] = scores[row] + np.log(rows[BLEND_ROW, row]) if row < count else -np.inf


def _cached(version: int) -> Callable[..., int]:
    @kernel(cache=True, nogil=False)
    def score_cases(
        tables: tuple[Any, ...],
        shares: Floats,
        hierarchy: Hierarchy,
        weights: Weights,
        cases: Cases,
        selection: Selection,
        pool: Pool,
        scored: Scored,
    ) -> int:
        """Fills `scored`."""
        memory, blended = scratch(QUERY_MEMORY, np.int32), scratch(SLOTS, np.float32)
        chosen, chances = scratch(SLOTS, np.int32)[: scored.items.shape[1]], scratch(SLOTS, np.float32)
        # For one case, handing the GIL to another request and back would cost more than it saves.
        if len(cases.users) > 1:
            thread = release_gil()
        for case in range(len(cases.users)):
            query = read_query(cases, case, hierarchy, selection, shares, memory)
            propose(tables, weights.enabled, query, pool)
            found, rows = choose(weights.blend, query, pool, blended, chosen), scored.features[case]
            if len(selection.targets):
                target = selection.targets[case]
                found = draw_rivals(pool, blended, chosen[:found], target, selection.rivals, chances)
            for rank in range(len(chosen)):
                scored.items[case, rank], scored.scores[case, rank] = NONE, -np.inf
            for first in range(0, found, CANDIDATES):
                slots = chosen[first : min(first + CANDIDATES, found)]
                describe(tables, weights.enabled, query, pool, blended, slots, rows)
                score(weights, rows, len(slots), scored.scores[case, first:])
            for rank in range(found):
                slot = chosen[rank]
                if len(selection.targets):  # This keeps the softmax over a sample unbiased.
                    scored.scores[case, rank] -= np.log(chances[rank])
                scored.items[case, rank], scored.origins[case, rank] = pool.items[slot], pool.origins[slot]
                scored.demands[case, rank] = locate(query, pool.items[slot])[1]
                scored.own[case, rank] = is_own(pool, slot)
                scored.from_history[case, rank] = pool.signals[slot, IN_HISTORY] > 0
        if len(cases.users) > 1:
            take_gil(thread)
        return version

    return score_cases


score_cases = _cached(fingerprint(sys.modules[__name__], dispatch))
