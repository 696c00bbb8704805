"""The items that the sources have proposed for one request. Its size does not depend on the model's."""

from typing import NamedTuple

import numpy as np

from taskrec.data.arrays import Array, Floats, Ids, Longs
from taskrec.data.kernels import inlined, scratch, subroutine
from taskrec.data.sessions import NONE
from taskrec.model.pairs import id_of, sort_best, sort_key
from taskrec.model.ranking.features import FEATURES, SIGNALS

HASH_BITS = 14
SLOTS = 1 << HASH_BITS - 1
NOWHERE = 0
"""The slot of unknown items, and of those that come when the pool is full. It is never a candidate."""
BINS = 1 << 10

Slot = int | np.uint16


class Pool(NamedTuple):
    """One thread's working memory. From `items` on, each array has a row for each slot."""

    used: Longs
    table: Array
    """A hash table from an item to its slot."""
    scales: Floats
    """What turns each signal into a share."""
    shared: Floats
    """The features that are the same for all candidates."""
    items: Ids
    signals: Floats
    origins: Ids
    """The session's item that gave most to this one."""
    strengths: Floats
    """How much it gave."""

    @classmethod
    def empty(cls) -> "Pool":
        return cls(
            used=np.zeros(1, np.int64),
            table=np.zeros(1 << HASH_BITS, np.uint16),
            scales=np.zeros(len(SIGNALS), np.float32),
            shared=np.zeros(len(FEATURES), np.float32),
            items=np.zeros(SLOTS, np.int32),
            signals=np.empty((SLOTS, len(SIGNALS)), np.float32),
            origins=np.zeros(SLOTS, np.int32),
            strengths=np.zeros(SLOTS, np.float32),
        )


@subroutine
def clear(pool: Pool) -> None:
    pool.used[0] = 1
    for cell in range(len(pool.table)):
        pool.table[cell] = NOWHERE
    for signal in range(len(pool.scales)):
        pool.scales[signal], pool.signals[NOWHERE, signal] = 1, 0
    for feature in range(len(pool.shared)):
        pool.shared[feature] = 0


@inlined
def _cell(pool: Pool, item: int) -> np.uint64:
    cell = np.uint64(item) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - HASH_BITS)
    # One test that is nearly always false is faster than two that the processor cannot foresee.
    while (pool.table[cell] != NOWHERE) & (pool.items[pool.table[cell]] != item):
        cell = cell + np.uint64(1) & np.uint64((1 << HASH_BITS) - 1)
    return cell


@inlined
def find(pool: Pool, item: int) -> Slot:
    """The item's slot, or `NOWHERE`."""
    return np.uint16(pool.table[_cell(pool, item)])


@inlined
def add(pool: Pool, item: int) -> Slot:
    """The item's slot, which is made if it has none. `item` must not be `NONE`."""
    cell = _cell(pool, item)
    if pool.table[cell] == NOWHERE and pool.used[0] < SLOTS:
        slot = np.uint16(pool.used[0])
        pool.used[0] += 1
        pool.table[cell], pool.items[slot], pool.origins[slot], pool.strengths[slot] = slot, item, NONE, 0
        signals = pool.signals[slot]
        for signal in range(len(signals)):
            signals[signal] = 0
    return np.uint16(pool.table[cell])


@inlined
def credit(pool: Pool, slot: Slot, origin: int, strength: float) -> None:
    """Names `origin` as the reason for the slot's item, unless another gave it more."""
    stronger = strength > pool.strengths[slot]
    pool.origins[slot] = origin if stronger else pool.origins[slot]
    pool.strengths[slot] = max(np.float32(strength), pool.strengths[slot])


@subroutine
def pick_best(scores: Floats, best: Ids) -> int:
    """Fills `best` with the slots of the highest positive scores, in order, and gives their number.

    A histogram of the scores' leading bits finds a floor, so that few need sorting.
    """
    bits, histogram, keys = scores.view(np.uint32), scratch(BINS, np.int32), scratch(SLOTS, np.int64)
    for index in range(BINS):
        histogram[index] = 0
    for slot in range(1, len(scores)):
        histogram[bits[slot] >> 21] += 1
    floor, above = BINS, 0
    while floor > 1 and above < len(best):
        floor -= 1
        above += histogram[floor]
    count = 0
    for slot in range(1, len(scores)):
        keys[count] = sort_key(scores[slot], slot)
        count += bits[slot] >> 21 >= floor
    picked = sort_best(keys, count, len(best))
    for rank in range(picked):
        best[rank] = id_of(keys[count - 1 - rank])
    return picked
