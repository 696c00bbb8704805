"""The one compiled pass from a session to scored candidates. Training takes its rows from it too."""

from typing import NamedTuple

import numba
import numpy as np

from taskrec.arrays import Array, Floats, Hashes, Ids, Longs
from taskrec.ranking import sources
from taskrec.ranking.counts import NEAR, Counts
from taskrec.ranking.features import BLEND, FEATURES, FIRST_SHARED, ITEM_FEATURES, PRIOR, SIGNALS
from taskrec.ranking.features import Feature as F
from taskrec.ranking.forest import CANDIDATES, Forest, add_trees
from taskrec.ranking.pool import NOWHERE, OPTIONS, Pool, clear, find, meet, pick_best, step
from taskrec.sessions import NONE, SERVED_EVENTS

NEVER, OWN, ANYONE = range(3)
"""To whom an item is open."""
ITEMS, GROUPS, DEMANDS = range(3)
VISITS, SHARE, RETURNS, IN_GROUP = (
    F[f"POPULARITY_{name}"] - SIGNALS for name in ("VISITS", "SHARE", "RETURNS", "IN_GROUP")
)
BACK_WIDTH = 32


class Scored(NamedTuple):
    """The candidates of some cases, as [cases, CANDIDATES]. Where there are fewer, the rest are `NONE`."""

    items: Ids
    origins: Ids
    scores: Floats
    """Logarithms of unnormalised probabilities."""
    features: Floats
    """[cases, FEATURES, CANDIDATES]"""

    @classmethod
    def empty(cls, cases: int) -> "Scored":
        shape = (cases, CANDIDATES)
        features = np.zeros((cases, FEATURES, CANDIDATES), np.float32)
        return cls(
            np.empty(shape, np.int32), np.empty(shape, np.int32), np.empty(shape, np.float32), features
        )


@numba.njit(cache=True, **OPTIONS)
def score_cases(
    counts: Counts,
    forest: Forest,
    cases: tuple[Longs, Ids, Ids, Hashes, Floats],
    openness: Array,
    excluded: Ids,
    pool: Pool,
    scored: Scored,
) -> None:
    """Fills `scored`. An empty `openness` opens every item.

    `cases` is the sessions' offsets, items, places and users, and the contexts' [cases, demands].
    """
    offsets, items, places, users, contexts = cases
    for case in range(len(users)):
        clear(pool)
        events = slice(max(offsets[case], offsets[case + 1] - SERVED_EVENTS), offsets[case + 1])
        length, known, group = _read_session(pool, counts, items[events], places[events])
        trail = pool.trail[ITEMS, :known]
        sources.add_session(pool, trail)
        distinct = pool.used[0] - 1
        _describe_session(pool, counts, length, known, distinct)
        first, end = _user_span(counts, users[case])
        sources.add_user(pool, trail, counts.histories[first:end])
        sources.add_group(pool, counts, group)
        _add_popular(pool, counts, openness, excluded)
        sources.add_pairs(pool, counts, distinct)
        sources.add_neighbours(pool, counts, trail)
        sources.add_walk(pool, counts, F.PAIRS_NEAR.value, F.WALKS_TWO.value)
        sources.add_walk(pool, counts, F.WALKS_TWO.value, F.WALKS_THREE.value)
        found = _choose(pool, counts, openness, excluded)
        features, scores = scored.features[case], scored.scores[case]
        for rank in range(CANDIDATES):
            scored.items[case, rank], scored.origins[case, rank], scores[rank] = NONE, NONE, -np.inf
        for rank in range(found):
            slot = pool.spare[rank]
            scored.items[case, rank], scored.origins[case, rank] = pool.items[slot], pool.origins[slot]
            _describe(pool, counts, slot, features[:, rank])
            scores[rank] = _relate(pool, counts, slot, length, group, contexts[case], features[:, rank])
        add_trees(forest, features, pool.spare.view(np.uint32), scores)


@step
def _user_span(counts: Counts, user: np.uint64) -> tuple[int, int]:
    low, high = 0, len(counts.users)
    while low < high:
        middle = (low + high) // 2
        if counts.users[middle] == user:
            return counts.user_spans[middle, 0], counts.user_spans[middle, 1]
        low, high = (middle + 1, high) if counts.users[middle] < user else (low, middle)
    return 0, 0


@step
def _read_session(pool: Pool, counts: Counts, items: Ids, places: Ids) -> tuple[int, int, int]:
    """Fills `pool.trail`. Gives its length, its length up to the last known item, and the last group."""
    length, known, last_group = 0, 0, len(counts.group_offsets) - 2
    for event in range(len(items)):
        item, place = items[event], places[event]
        new_step = event == 0 or place != places[event - 1]
        if new_step or not counts.by_steps:
            seen = item != NONE and counts.items[item, VISITS] > 0
            pool.trail[ITEMS, length] = item if seen else NONE
            pool.trail[GROUPS, length] = pool.trail[DEMANDS, length] = NONE
            if place != NONE:
                last_group = pool.trail[GROUPS, length] = counts.place_groups[place]
                pool.trail[DEMANDS, length] = counts.place_demands[place] if new_step else NONE
            length += 1
            known = length if seen else known
    return length, known, last_group


@step
def _describe_session(pool: Pool, counts: Counts, length: int, known: int, distinct: int) -> None:
    shared = pool.shared
    shared[F.SESSION_LENGTH], shared[F.SESSION_UNKNOWN] = length, length - known
    if known:
        last = pool.trail[ITEMS, known - 1]
        shared[F.SESSION_VARIETY], shared[F.SESSION_LAST_CLEAR] = (
            distinct / known,
            counts.demands[last] != NONE,
        )
        shared[F.SESSION_LAST_VISITS] = counts.items[last, VISITS]
        shared[F.SESSION_LAST_RETURNS] = counts.items[last, RETURNS]


@step
def _add_popular(pool: Pool, counts: Counts, openness: Array, excluded: Ids) -> None:
    """Enough of the most popular open items to fill the list, however narrow the filter."""
    missing = CANDIDATES + len(excluded)
    for item in range(len(counts.demands)):
        if (len(openness) == 0 or openness[item] == ANYONE) and counts.demands[item] != NONE:
            meet(pool, item)
            missing -= 1
            if missing == 0:
                return


@step
def _choose(pool: Pool, counts: Counts, openness: Array, excluded: Ids) -> int:
    """Blends the signals into `scores`, and picks the best items that may be served."""
    weights, best = pool.keys.view(np.float32), np.float32(1e-9)
    for signal in range(SIGNALS):
        weights[signal] = BLEND[signal] * pool.scales[signal]
    for slot in range(1, pool.used[0]):
        item, signals = pool.items[slot], pool.signals[slot]
        score = np.float32(PRIOR * counts.shares[item] + 1e-12)
        for signal in range(SIGNALS):
            score += weights[signal] * signals[signal]
        score *= np.float32(counts.shares[item] > 0)
        best = max(best, score)
        needed = OWN if signals[F.SESSION_VISITS] + signals[F.USER_VISITS] > 0 else ANYONE
        pool.scores[slot] = score if len(openness) == 0 or openness[item] >= needed else 0
    for item in excluded:
        pool.scores[find(pool, item)] = 0
    pool.shared[F.BLEND_OF_BEST] = best
    return pick_best(pool, CANDIDATES)


@step
def _describe(pool: Pool, counts: Counts, slot: int, features: Floats) -> None:
    """The features that come from the pool and the counts."""
    item = pool.items[slot]
    for signal in range(SIGNALS):
        features[signal] = pool.signals[slot, signal] * pool.scales[signal]
    for column in range(ITEM_FEATURES):
        features[SIGNALS + column] = counts.items[item, column]
    for feature in range(FIRST_SHARED, FEATURES):
        features[feature] = pool.shared[feature]
    total, first = counts.pair_totals[item, NEAR] + 1, counts.pair_offsets[item]
    one, two = 0.0, 0.0
    for entry in range(first, min(first + BACK_WIDTH, counts.pair_offsets[item + 1])):
        other = find(pool, counts.pair_targets[entry])
        if other != NOWHERE:
            one += counts.pair_weights[entry, NEAR] * pool.signals[other, F.PAIRS_NEAR]
            two += counts.pair_weights[entry, NEAR] * pool.signals[other, F.WALKS_THREE]
    features[F.WALKS_BACK], features[F.WALKS_BACK_TWO] = one / total, two / total * pool.scales[F.WALKS_THREE]
    features[F.WALKS_LIFT] = features[F.WALKS_THREE] / np.sqrt(total)
    features[F.PAIRS_COSINE] = features[F.PAIRS_WEIGHT] / np.sqrt(total)
    features[F.PAIRS_REVERSE] = features[F.PAIRS_WEIGHT] / total
    features[F.BLEND_OF_BEST] = pool.scores[slot] / pool.shared[F.BLEND_OF_BEST]


@step
def _relate(
    pool: Pool, counts: Counts, slot: int, length: int, last_group: int, contexts: Floats, features: Floats
) -> float:
    """The features of the item's group and demand. Gives the logarithm of the whole blend."""
    item = pool.items[slot]
    group, demand = counts.groups[item], counts.demands[item]
    in_group, in_demand, tasks, last_task, all_tasks = 0.0, 0.0, 0.0, 0.0, 1e-9
    for at in range(length):
        in_group = in_group * sources.DECAY + (pool.trail[GROUPS, at] == group)
        earlier = pool.trail[DEMANDS, at]
        if earlier != NONE:
            in_demand = in_demand * sources.DECAY + (earlier == demand)
            last_task = counts.tasks[earlier, demand] / (counts.task_totals[earlier] + 1e-9)
            tasks += counts.tasks[earlier, demand]
            all_tasks += counts.task_totals[earlier]
    within = features[F.POPULARITY_IN_DEMAND]
    features[F.GROUP_IS_LAST], features[F.GROUP_DECAYED] = group == last_group, in_group
    features[F.GROUP_DEMAND_DECAYED] = in_demand
    features[F.TASKS_SCORE], features[F.TASKS_LAST] = tasks / all_tasks, last_task
    features[F.CONTEXTS_DEMAND], features[F.CONTEXTS_ITEM] = contexts[demand], contexts[demand] * within
    prior = (
        within * (tasks / all_tasks + contexts[demand])
        + (group == last_group) * features[F.POPULARITY_IN_GROUP]
    )
    features[F.BLEND_SCORE] = pool.scores[slot] + PRIOR * prior
    return float(np.log(features[F.BLEND_SCORE]))
