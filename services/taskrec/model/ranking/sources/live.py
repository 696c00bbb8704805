"""What is visited now, and what everybody has lately visited round the session's and the user's items."""

import numpy as np

from taskrec.data.arrays import Floats, Ids
from taskrec.data.kernels import inlined, scratch, subroutine
from taskrec.data.sessions import ANYONE
from taskrec.model.ranking.features import feature, signal
from taskrec.model.ranking.live_counts import (
    AFTER,
    BEFORE,
    CLOCK,
    EARLIER_MOVE,
    EARLIER_VISIT,
    EVENTS,
    FIRST_TICK,
    HALF_LIVES,
    INNER,
    ITEM,
    LAST_EVENT,
    LAST_MOVE,
    LAST_VISIT,
    NEW_EVENTS,
    TICK,
    TRENDS,
    VISITOR_AFTER,
    VISITOR_BEFORE,
    VISITORS,
    LiveCounts,
    live_row,
)
from taskrec.model.ranking.live_vectors import DIMENSIONS, find_taste, liking
from taskrec.model.ranking.pool import Pool, add, credit, find
from taskrec.model.ranking.query import Batch, Query
from taskrec.model.ranking.source import Source
from taskrec.model.ranking.sources import session

TRENDING_ITEMS = 100
MOVES, EARLIER_MOVES = 500, 120
"""So many of the latest moves from the last item are read, and so many from each earlier one."""
HOPS, HOP_MOVES = 32, 32
"""A second hop starts from so many of the last item's latest moves, and reads so many moves for each."""
RARE_SHARE = 0.002
EARLIER_ITEMS, REACH = 4, 3
HISTORY_ITEMS, READERS = 15, 32
FRESH_HALF_LIFE = 4000
TASTED_EVENTS = 48
OLDEST = 100_000
"""Ages stop here, so that they do not depend on how full the window is."""

SHARES = min([signal(f"live_share_{ticks}", blend=0.05) for ticks in HALF_LIVES])
"""Of the visits that do not open a session; or, for an empty session, of all."""
NEXT = signal("live_next", blend=0.3)
FRESH_NEXT = signal("live_fresh_next", blend=0.25)
ALIKE_NEXT = signal("live_alike_next", blend=0.25)
ONWARD = signal("live_onward")
"""What follows the items that follow the last one. A rare one says more than a popular one."""
SIBLINGS = signal("live_siblings")
"""What else follows the items that lead to the last one."""
LATER = signal("live_later", blend=0.03)
EARLIER = signal("live_earlier", blend=0.03)
NEAR_OTHERS = signal("live_near_others", blend=0.05)
NEAR_PREVIOUS = signal("live_near_previous")
SESSION_READERS = signal("live_session_readers", blend=0.02)
HISTORY_READERS = signal("live_history_readers", blend=0.04)
LIKED = signal("live_liked", blend=0.05)
"""A share at the second half-life, times the liking of the session and the history together."""
SESSION_LIKING = feature("live_session_liking")
HISTORY_LIKING = feature("live_history_liking")
ALL_SHARES = min([feature(f"live_all_share_{ticks}") for ticks in HALF_LIVES])
RISES = min([feature(f"live_rise_{ticks}") for ticks in HALF_LIVES[:-1]])
"""A share at one half-life, over that at the next."""
INNER_SHARE = feature("live_inner_share")
AGE = feature("live_age")
SILENCE = feature("live_silence")
VISITOR_COUNT = feature("live_visitors")
NEXT_LIFT = feature("live_next_lift")
OTHERS_LIFT = feature("live_others_lift")
READERS_LIFT = feature("live_readers_lift")
SUPPORT = feature("live_support")
FRESH_SUPPORT = feature("live_fresh_support")
SUPPORT_AGE = feature("live_support_age")
LAST_AGE = feature("live_last_age")
LAST_SHARE = feature("live_last_share")
NEWS = feature("live_news")
"""The share of the live events that the model's own tables lack."""


@subroutine
def propose(live: LiveCounts, query: Query, pool: Pool) -> None:
    visibility, wanted, distinct = query.selection.visibility, TRENDING_ITEMS, session.distinct_items(pool)
    for item in live.trending[: live.sizes[TRENDS]]:
        if wanted and (item >= len(visibility) or visibility[item] == ANYONE):
            add(pool, item)
            wanted -= 1
    if distinct:
        _after_last(live, pool, query.items[-1])
        _two_hops(live, pool, query.items[-1])
        _round(live, pool, query.items[-1], MOVES // 2, BEFORE, EARLIER, 1.0)
        _by_readers(live, pool, query.items[-1], 4 * READERS, SESSION_READERS, 1.0)
    for slot in range(2, 1 + min(distinct, 1 + EARLIER_ITEMS)):
        for direction in (AFTER, BEFORE):
            weight = pool.signals[slot, session.RECENCY]
            _round(live, pool, pool.items[slot], EARLIER_MOVES, direction, NEAR_OTHERS, weight)
        if slot == 2:
            for other in range(1, pool.used[0]):
                pool.signals[other, NEAR_PREVIOUS] = pool.signals[other, NEAR_OTHERS]
            pool.scales[NEAR_PREVIOUS] = pool.scales[NEAR_OTHERS]
    read = 0
    for at in range(len(query.history) - 1, -1, -1):
        if query.history[at] >= 0 and read < HISTORY_ITEMS:
            _by_readers(live, pool, query.history[at], READERS, HISTORY_READERS, 0.95**read)
            read += 1
    for column in range(NEXT, HISTORY_READERS + 1):
        pool.scales[column] = 1 / pool.scales[column]
    _add_shares(live, pool, INNER if len(query.groups) else 0)
    _add_liked(live, query, pool)
    pool.shared[NEWS] = live.sizes[NEW_EVENTS] / (live.sizes[EVENTS] + 1)


@inlined
def _count(pool: Pool, item: int, column: int, weight: float) -> None:
    """A signal's scale holds 1 more than its sum, until `propose` inverts it."""
    pool.signals[add(pool, item), column] += weight
    pool.scales[column] += weight


@subroutine
def _after_last(live: LiveCounts, pool: Pool, last: int) -> None:
    """The latest moves from the last item vote for their items, and for those that came after."""
    events, row, clock, moves = live.events, live_row(live, last), live.sizes[CLOCK], 0
    move = live.rows[row, LAST_MOVE]
    while move and moves < MOVES:
        item, age, alike = events[move, ITEM], max(clock - events[move, TICK], 0), 0.1
        earlier, later, weight = events[move, BEFORE], events[move, AFTER], 200 / (200 + moves)
        for distance in range(1, REACH + 1):
            earlier = events[earlier, BEFORE]
            if earlier and events[earlier, ITEM] != last:
                alike += pool.signals[find(pool, events[earlier, ITEM]), session.RECENCY]
            if later:
                _count(pool, events[later, ITEM], LATER, weight / distance)
                later = events[later, AFTER]
        _count(pool, item, NEXT, weight)
        _count(pool, item, FRESH_NEXT, np.exp2(np.float32(-age / FRESH_HALF_LIFE)))
        _count(pool, item, ALIKE_NEXT, 10 * alike * alike * weight)
        credit(pool, find(pool, item), last, 1e-6)
        pool.shared[SUPPORT_AGE], moves = min(age, OLDEST), moves + 1
        move = events[move, EARLIER_MOVE]
    pool.shared[SUPPORT], pool.shared[FRESH_SUPPORT] = moves, pool.scales[FRESH_NEXT] - 1
    if row:
        pool.shared[LAST_AGE] = min(max(clock - live.rows[row, FIRST_TICK], 0), OLDEST)
        pool.shared[LAST_SHARE] = live.counts[row, 1] / (live.totals[1] + 1)


@subroutine
def _two_hops(live: LiveCounts, pool: Pool, last: int) -> None:
    """Items that seldom follow the last one directly still show among its neighbours' moves."""
    events, move = live.events, live.rows[live_row(live, last), LAST_MOVE]
    for _ in range(HOPS):
        if not move:
            return
        item, earlier = events[move, ITEM], events[events[move, BEFORE], BEFORE]
        share = live.counts[live_row(live, item), INNER + 1] / (live.totals[INNER + 1] + 1)
        _round(live, pool, item, HOP_MOVES, AFTER, ONWARD, RARE_SHARE / (share + RARE_SHARE))
        if earlier:
            _round(live, pool, events[earlier, ITEM], HOP_MOVES, AFTER, SIBLINGS, 1.0)
        move = events[move, EARLIER_MOVE]


@subroutine
def _round(
    live: LiveCounts, pool: Pool, item: int, most: int, direction: int, column: int, weight: float
) -> None:
    """What came `AFTER` or `BEFORE` the item in the sessions of its latest visits."""
    events, row, is_forwards = live.events, live.rows[live_row(live, item)], direction == AFTER
    visit = row[LAST_MOVE] if is_forwards else row[LAST_VISIT]
    for _ in range(most):
        if not visit:
            return
        other = visit if is_forwards else events[visit, BEFORE]
        for distance in range(1, REACH + 1):
            if other:
                _count(pool, events[other, ITEM], column, weight / distance)
                other = events[other, direction]
        visit = events[visit, EARLIER_MOVE if is_forwards else EARLIER_VISIT]


@subroutine
def _by_readers(live: LiveCounts, pool: Pool, item: int, most: int, column: int, weight: float) -> None:
    """What the item's latest visitors visited just before and after it, in any session."""
    events, visit = live.events, live.rows[live_row(live, item), LAST_VISIT]
    for _ in range(most):
        if not visit:
            return
        for direction, reach in ((VISITOR_AFTER, 2 * REACH), (VISITOR_BEFORE, REACH)):
            other = visit
            for _ in range(reach):
                other = events[other, direction]
                if other and events[other, ITEM] != item:
                    _count(pool, events[other, ITEM], column, weight)
        visit = events[visit, EARLIER_VISIT]


@subroutine
def _add_shares(live: LiveCounts, pool: Pool, first: int) -> None:
    scales = scratch(INNER, np.float64)
    for column in range(INNER):
        scales[column] = 1 / (live.totals[first + column] + 1)
    for slot in range(1, pool.used[0]):
        row = live_row(live, pool.items[slot])
        for column in range(INNER):
            pool.signals[slot, SHARES + column] = live.counts[row, first + column] * scales[column]


@subroutine
def _add_liked(live: LiveCounts, query: Query, pool: Pool) -> None:
    taste, of_history = scratch(DIMENSIONS, np.float32), scratch(DIMENSIONS, np.float32)
    _taste(live, query.items, taste)
    _taste(live, query.history, of_history)
    for at in range(DIMENSIONS):
        taste[at] = (taste[at] + of_history[at]) * np.sqrt(0.5)
    total = 1e-9
    for slot in range(1, pool.used[0]):
        signals, vector = pool.signals[slot], live.vectors[live_row(live, pool.items[slot])]
        signals[LIKED] = signals[SHARES + 1] * liking(taste, vector)
        total += signals[LIKED]
    pool.scales[LIKED] = 1 / total


@subroutine
def _taste(live: LiveCounts, items: Ids, taste: Floats) -> None:
    """Of the latest items, as far as the live events have them."""
    rows, known = scratch(TASTED_EVENTS, np.int32), 0
    for item in items[-TASTED_EVENTS:]:
        rows[known] = live_row(live, item)
        known += rows[known] > 0
    find_taste(live.vectors, rows[:known], taste)


@subroutine
def describe(live: LiveCounts, query: Query, pool: Pool, batch: Batch) -> None:
    features, signals, clock = batch.features, batch.signals, live.sizes[CLOCK]
    of_session, of_history = scratch(DIMENSIONS, np.float32), scratch(DIMENSIONS, np.float32)
    _taste(live, query.items, of_session)
    _taste(live, query.history, of_history)
    for at in range(len(batch.items)):
        row = live_row(live, batch.items[at])
        features[SESSION_LIKING, at] = liking(of_session, live.vectors[row])
        features[HISTORY_LIKING, at] = liking(of_history, live.vectors[row])
        counts, entry = live.counts[row], live.rows[row]
        for column in range(INNER):
            features[ALL_SHARES + column, at] = counts[column] / (live.totals[column] + 1)
        for column in range(INNER - 1):
            shorter, longer = features[ALL_SHARES + column, at], features[ALL_SHARES + column + 1, at]
            features[RISES + column, at] = shorter / (longer + 1e-9)
        features[INNER_SHARE, at] = counts[INNER + 2] / (counts[2] + 1e-30)
        features[AGE, at] = min(max(clock - entry[FIRST_TICK], 0), OLDEST) if row else OLDEST
        silence = clock - live.events[entry[LAST_EVENT], TICK]
        features[SILENCE, at] = min(max(silence, 0), OLDEST) if row else OLDEST
        features[VISITOR_COUNT, at] = min(entry[VISITORS], 1000)
        usual = features[ALL_SHARES + 2, at] + 1e-5
        features[NEXT_LIFT, at], features[OTHERS_LIFT, at] = (
            signals[NEXT, at] / usual,
            signals[NEAR_OTHERS, at] / usual,
        )
        features[READERS_LIFT, at] = signals[HISTORY_READERS, at] / usual


SOURCE = Source("live", LiveCounts.empty(0, 0), None, propose, describe, is_optional=True)
