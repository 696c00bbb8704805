"""The latest events of one level, linked so that a request can read what happened round any item.

Age is measured in *ticks*, and the clock ticks for each event that is no quick repeat, so a replay behaves
as life does. A count is decayed forwards (Cormode et al., 2009): later events simply weigh more.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from taskrec.data.arrays import Array, Bools, Floats, Hashes, Ids, Longs
from taskrec.data.hashing import mix
from taskrec.data.kernels import fingerprint, inlined, kernel, scratch, subroutine
from taskrec.data.sessions import IDLE, NONE, starts_step
from taskrec.model.pairs import id_of, sort_best, sort_key
from taskrec.model.ranking.live_vectors import CHOICES, DIMENSIONS, TASTE_ITEMS, learn_choice, start_vector

HALF_LIVES = (700, 3000, 15_000, 100_000)
"""In ticks. A float64 holds the weights of 700,000 ticks at the shortest."""
INNER = len(HALF_LIVES)
"""A row of counts has all visits at each half-life, and from here on those that do not open a session."""
REPEAT_TICKS = 700
"""A visitor's repeat within this time moves no clock, and adds no pair."""
LONGEST_SESSION = 500
TRENDING, TRENDING_TICKS = 512, 8192
RIVAL_EVENTS = 2000
"""A visit's rivals are drawn from so many events before it."""

# The entries of `sizes`.
EVENTS, CLOCK, ROWS, TRENDS, NEW_EVENTS = range(5)
# The columns of `events`. All from `BEFORE` on lead to another event, or are 0.
ITEM, TICK, POSITION, IS_NEW, BEFORE, AFTER, VISITOR_BEFORE, VISITOR_AFTER, EARLIER_VISIT, EARLIER_MOVE = (
    range(10)
)
# The columns of `rows`. A *move* is an event whose session had the row's item directly before it.
FIRST_TICK, VISITORS, LAST_VISIT, LAST_MOVE, LAST_EVENT = range(5)


class LiveEvents(NamedTuple):
    """Visits in order of time."""

    links: Ids
    places: Ids
    visitors: Hashes
    persons: Hashes
    """Who counts as one for the visitor rule: the visitor or, for an anonymous one, perhaps an address."""
    sessions: Hashes
    """The hash of the session's id, or 0 where a pause ends a session."""
    times: Longs
    is_new: Bools
    """Whether the model's own tables lack the event."""

    @classmethod
    def empty(cls) -> "LiveEvents":
        ids, hashes = np.empty(0, np.int32), np.empty(0, np.uint64)
        return cls(ids, ids, hashes, hashes, hashes, np.empty(0, np.int64), np.empty(0, np.bool_))

    def take(self, rows: Array | slice) -> "LiveEvents":
        columns: tuple[Array, ...] = self
        return LiveEvents(*(column[rows] for column in columns))


class LiveCounts(NamedTuple):
    """One thread adds to it while others read. Event 0 and row 0 stay empty, and stand for none."""

    sizes: Longs
    events: Ids
    times: Longs
    item_rows: Ids
    rows: Ids
    counts: Array
    totals: Array
    vectors: Floats
    squares: Floats
    trending: Ids
    """The items that are most visited now, best first."""
    keys: Hashes
    latest: Ids
    """With `keys`, a hash table of the latest event of each session, visitor, visit and move."""

    @classmethod
    def empty(cls, capacity: int, items: int) -> "LiveCounts":
        cells, length = 1 << (5 * capacity).bit_length(), capacity + 1
        layout = [
            ("sizes", np.int64, (NEW_EVENTS + 1,)),
            ("events", np.int32, (length, EARLIER_MOVE + 1)),
            ("times", np.int64, (length,)),
            ("rows", np.int32, (length, LAST_EVENT + 1)),
            ("counts", np.float64, (length, 2 * INNER)),
            ("totals", np.float64, (2 * INNER,)),
            ("vectors", np.float32, (length, DIMENSIONS)),
            ("squares", np.float32, (length,)),
            ("trending", np.int32, (TRENDING,)),
            ("keys", np.uint64, (cells,)),
            ("latest", np.int32, (cells,)),
        ]
        # One large block comes straight from the system: it takes memory only where used, and all goes back.
        block = np.zeros((), np.dtype(layout, align=True))
        return cls(item_rows=np.zeros(items, np.int32), **{name: block[name] for name, *_ in layout})

    def visitors_of(self, items: Ids) -> Ids:
        return self.rows[:, VISITORS][self.item_rows[items]]


@inlined
def live_row(counts: LiveCounts, item: int) -> int:
    return counts.item_rows[item] if 0 <= item < len(counts.item_rows) else 0


@inlined
def cell_of(counts: LiveCounts, key: np.uint64) -> np.uint64:
    """Where the hash table has this key, or would put it."""
    mask = np.uint64(len(counts.keys) - 1)
    cell = mix(key) & mask
    while counts.latest[cell] and counts.keys[cell] != key:
        cell = cell + np.uint64(1) & mask
    return cell


@inlined
def _replace(counts: LiveCounts, key: np.uint64, event: int) -> int:
    """Makes `event` the key's latest, and gives the one before."""
    cell = cell_of(counts, key)
    earlier, counts.keys[cell] = counts.latest[cell], key
    counts.latest[cell] = event
    return int(earlier)


@subroutine
def _add_event(counts: LiveCounts, news: LiveEvents, at: int, by_steps: bool) -> None:
    events, sizes, visitor = counts.events, counts.sizes, news.visitors[at]
    item, session = news.places[at] if by_steps else news.links[at], mix(mix(visitor) + news.sessions[at])
    before = counts.latest[cell_of(counts, session)]
    if not news.sessions[at] and news.times[at] - counts.times[before] > IDLE:
        before = 0
    if before:
        counts.times[before] = max(counts.times[before], news.times[at])
        if events[before, POSITION] == LONGEST_SESSION or (
            by_steps and not starts_step(item, events[before, ITEM])
        ):
            return
    sizes[EVENTS] += 1
    sizes[NEW_EVENTS] += news.is_new[at]
    event, visit = sizes[EVENTS], mix(news.persons[at] + mix(np.uint64(item + 1)))
    entry, earlier = events[event], _replace(counts, visit, event)
    is_repeat = earlier > 0 and sizes[CLOCK] - events[earlier, TICK] < REPEAT_TICKS
    sizes[CLOCK] += not is_repeat
    entry[ITEM], entry[TICK], entry[IS_NEW], entry[BEFORE] = item, sizes[CLOCK], news.is_new[at], before
    entry[POSITION], counts.times[event] = events[before, POSITION] + 1, news.times[at]
    _replace(counts, session, event)
    if not counts.item_rows[item]:
        sizes[ROWS] += 1
        start_vector(counts.vectors, sizes[ROWS])
        counts.item_rows[item], counts.rows[sizes[ROWS], FIRST_TICK] = sizes[ROWS], entry[TICK]
    row = counts.item_rows[item]
    counts.rows[row, VISITORS] += earlier == 0
    counts.rows[row, LAST_EVENT] = event
    for column in range(INNER):
        # A visit takes the place of its visitor's earlier one, so that nobody counts for more than 1.
        weight = np.exp2(entry[TICK] / HALF_LIVES[column])
        weight -= np.exp2(events[earlier, TICK] / HALF_LIVES[column]) if earlier else 0
        for kind in range(column, 2 * INNER if before else INNER, INNER):
            counts.counts[row, kind] += weight
            counts.totals[kind] += weight
    if not is_repeat:
        entry[EARLIER_VISIT], counts.rows[row, LAST_VISIT] = counts.rows[row, LAST_VISIT], event
    if before:
        events[before, AFTER], source = event, counts.item_rows[events[before, ITEM]]
        same_move = _replace(counts, mix(visit + np.uint64(source)), event)
        if not same_move or entry[TICK] - events[same_move, TICK] >= REPEAT_TICKS:
            entry[EARLIER_MOVE], counts.rows[source, LAST_MOVE] = counts.rows[source, LAST_MOVE], event
    entry[VISITOR_BEFORE] = counts.latest[cell_of(counts, visitor)]
    _replace(counts, visitor, event)
    if entry[VISITOR_BEFORE]:
        events[entry[VISITOR_BEFORE], VISITOR_AFTER] = event
        if not earlier:
            _learn_vectors(counts, event)


@subroutine
def _learn_vectors(counts: LiveCounts, event: int) -> None:
    """From a visitor's first visit to an item. What they had already visited is no rival."""
    events, rows = counts.events, counts.item_rows
    earlier, choices = scratch(TASTE_ITEMS, np.int32), scratch(CHOICES, np.int32)
    known, before = 0, events[event, VISITOR_BEFORE]
    while before and known < TASTE_ITEMS:
        earlier[known], before = rows[events[before, ITEM]], events[before, VISITOR_BEFORE]
        known += 1
    choices[0], drawn = rows[events[event, ITEM]], 1
    for draw in range(1, CHOICES):
        back = np.int64(mix(np.uint64(event * CHOICES + draw)) % np.uint64(min(event - 1, RIVAL_EVENTS)))
        choices[drawn], is_rival = rows[events[event - 1 - back, ITEM]], True
        for row in earlier[:known]:
            is_rival &= row != choices[drawn]
        drawn += is_rival
    learn_choice(counts.vectors, counts.squares, earlier[:known], choices[:drawn])


@subroutine
def _find_trending(counts: LiveCounts) -> None:
    """Ranks the items of the latest ticks, so the list does not depend on how events came in batches."""
    keys, found = scratch(TRENDING_TICKS, np.int64), 0
    for event in range(counts.sizes[EVENTS], 0, -1):
        if found == TRENDING_TICKS or counts.sizes[CLOCK] - counts.events[event, TICK] > TRENDING_TICKS:
            break
        item = counts.events[event, ITEM]
        if counts.rows[counts.item_rows[item], LAST_EVENT] == event:
            score, row = 0.0, counts.counts[counts.item_rows[item]]
            for column in range(2 * INNER):
                score += row[column] / (counts.totals[column] + 1)
            keys[found] = sort_key(score, item)
            found += 1
    best = sort_best(keys, found, TRENDING)
    for rank in range(best):
        counts.trending[rank] = id_of(keys[found - 1 - rank])
    counts.sizes[TRENDS] = best


def _cached(version: int) -> Callable[[LiveCounts, LiveEvents, bool], int]:
    @kernel(cache=True)
    def add_events(counts: LiveCounts, news: LiveEvents, by_steps: bool) -> int:
        """The counts must have room for the events, and an entry of `item_rows` for each item."""
        for at in range(len(news.links)):
            if news.links[at] != NONE:
                _add_event(counts, news, at, by_steps)
        _find_trending(counts)
        return version

    return add_events


add_events = _cached(fingerprint(sys.modules[__name__]))
