"""The Python side of a branch: it owns the arrays whose addresses the kernel follows."""

from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from taskrec.plugin import SAME_STEP, Constraints, PatternBatch, Sequences
from taskrec_miners.search.memory import ALIGNMENT
from taskrec_miners.search.state import (
    BANNED,
    BRANCH,
    ENDING,
    FRAME,
    LISTS,
    NODE,
    READY,
    REQUIRED,
    STARTING,
    STEPS,
    TALLY,
)
from taskrec_miners.search.tuning import Tuning
from taskrec_miners.search.walk import walk
from taskrec_miners.search.windows import windows_of

_LONGEST = 1 << 40
_MEMORY_FLOOR = 2 << 30
_MEMORY_PER_ITEM = 256
"""A path of nodes may take this many bytes for each item of the input, on top of the floor."""


class Branch:
    """Starts as the whole search. `split` hands a part of it to a new branch."""

    def __init__(
        self, sequences: Sequences, constraints: Constraints, tuning: Tuning, stop: NDArray[np.uint8]
    ) -> None:
        windows, has_itemsets = windows_of(sequences, constraints), sequences.has_itemsets
        self._tuning, self._columns = tuning, sequences.alphabet * (2 if has_itemsets else 1)
        self._memory_limit = _MEMORY_FLOOR + _MEMORY_PER_ITEM * (
            len(sequences.items) + len(sequences.weights)
        )
        self._blocks: list[NDArray[Any]] = []
        self._arrays: dict[str, NDArray[Any]] = {}
        self._record = np.zeros(1, BRANCH)
        required = np.fromiter(set(constraints.must_hold), np.int32)
        roles = np.zeros(sequences.alphabet, np.uint8)
        roles[required], roles[list(constraints.must_not_hold)] = REQUIRED, BANNED
        roles[list(constraints.starts_with)] |= STARTING
        roles[list(constraints.ends_with)] |= ENDING
        self._set(
            min_support=constraints.min_support,
            min_length=constraints.min_length,
            max_length=constraints.max_length or _LONGEST,
            itemsets=has_itemsets,
            bounded=constraints.bounds_distances,
            gap=0 if windows else constraints.max_gap or 0,
            distinct=constraints.distinct,
            has_starts=bool(constraints.starts_with),
            has_ends=bool(constraints.ends_with),
            last_start=max(constraints.starts_with, default=0) * has_itemsets,
            closed=constraints.closed,
            maximal=constraints.maximal,
            required_count=len(required),
            **{name: value for name, value in vars(tuning).items() if name in (BRANCH.names or ())},
        )
        self._attach(roles=roles, required=required, stop=stop, **windows)
        self._attach(nodes=np.zeros(1, NODE), frames=np.zeros(1, FRAME), pattern=np.zeros(1, np.int32))
        self._plant_root(sequences, len(required))
        self._own_memory()

    @property
    def done(self) -> bool:
        return self._get("depth") < 0

    @property
    def capped(self) -> bool:
        return bool(self._get("capped"))

    def advance(self, work: int, bar: PatternBatch, pairs: NDArray[np.uint8] | None) -> PatternBatch:
        """The next patterns, in order. They rank no lower than the last pattern of `bar`, if it has any."""
        if pairs is not None:
            self._attach(pairs=pairs)
        if len(bar):
            self._attach(bar=bar.items[bar.offsets[-2] :])
            self._set(bar_support=int(bar.supports[-1]), bar_length=len(self._arrays["bar"]))
        if self._get("depth") == self._get("max_depth"):
            self._copy_path()
        most = self._tuning.batch_patterns
        offsets, supports = np.empty(most + 1, np.int64), np.empty(most, np.int64)
        items = np.empty(8 * most + self._get("max_depth"), np.int32)
        offsets[0] = 0
        self._set(
            work=work,
            patience=work - self._tuning.slice_work // 256,
            found=0,
            max_found=most,
            max_items=len(items),
        )
        self._set(offsets=offsets.ctypes.data, items=items.ctypes.data, supports=supports.ctypes.data)
        walk(self._record.ctypes.data)
        while wanted := self._get("wanted"):
            self._add_block(wanted)
            walk(self._record.ctypes.data)
        found = self._get("found")
        return PatternBatch(
            offsets[: found + 1].copy(), items[: offsets[found]].copy(), supports[:found].copy()
        )

    def split(self) -> Self | None:
        """Gives away the later half of the unvisited children of the shallowest node that has any.

        This branch ends when it is back at that node, so it never overwrites what the two now share.
        """
        depth = self._get("depth")
        nodes = self._arrays["nodes"][: depth + 1]
        unvisited = (nodes["end"] - nodes["next"]) * (nodes["stage"] == READY)
        # The deepest node's next child is the work at hand.
        unvisited[-1] -= 1
        level = int((unvisited > 0).argmax())
        if unvisited[level] <= 0:
            return None
        other = copy(self)
        other._record, other._arrays, other._blocks = self._record.copy(), {**self._arrays}, [*self._blocks]
        other._set(depth=level)
        other._own_memory()
        nodes["end"][level] -= (unvisited[level] + 1) // 2
        other._arrays["nodes"]["next"][level] = nodes["end"][level]
        return other

    def _get(self, field: str) -> int:
        return int(self._record[field][0])

    def _set(self, **fields: int) -> None:
        for field, value in fields.items():
            self._record[field] = value

    def _attach(self, **arrays: NDArray[Any]) -> None:
        self._arrays |= arrays
        self._set(**{field: array.ctypes.data for field, array in arrays.items()})

    def _plant_root(self, sequences: Sequences, missing: int) -> None:
        """Frame 0 is the input, and node 0 the empty pattern, at the start of every sequence."""

        def held(array: NDArray[Any], kind: type[np.integer[Any]]) -> int:
            self._blocks.append(np.ascontiguousarray(array, kind))
            return self._blocks[-1].ctypes.data

        frame, node, size = self._arrays["frames"], self._arrays["nodes"], len(sequences.weights)
        frame["size"], frame["columns"] = size, self._columns
        has_steps = self._get("itemsets") or self._get("bounded")
        frame["layout"], frame["half"] = (STEPS, sequences.alphabet) if has_steps else (LISTS, 0)
        frame["starts"], frame["items"] = held(sequences.offsets, np.int64), held(sequences.items, np.int32)
        frame["weights"] = held(sequences.weights, np.int64)
        frame["names"] = held(
            np.append(
                np.arange(sequences.alphabet), np.arange(self._columns - sequences.alphabet) | SAME_STEP
            ),
            np.int32,
        )
        frame["origins"] = held(np.arange(size, dtype=np.int32), np.int32)
        node["size"], node["missing"] = size, missing
        node["support"] = node["reach"] = sequences.weights.sum()
        node["sequences"] = held(np.arange(size, dtype=np.int32), np.int32)
        node["positions"] = node["marks"] = held(np.zeros(size, np.int32), np.int32)

    def _own_memory(self) -> None:
        # Once the root has a frame of the frequent items, only closure still looks at the others.
        columns = int(self._arrays["frames"]["columns"][self._arrays["nodes"]["frame"][0]])
        judged = self._columns * (self._get("closed") or self._get("maximal"))
        self._attach(tallies=np.zeros(columns, TALLY), insertions=np.zeros(judged, TALLY))
        self._attach(touched=np.empty(columns + 1, np.int32))
        self._copy_path()
        self._reserved = 0
        self._add_block(self._tuning.block_bytes)

    def _copy_path(self) -> None:
        """Into arrays with room to go twice as deep."""
        max_depth = 2 * self._get("depth") + 32
        self._set(max_depth=max_depth)
        for name in ("nodes", "frames", "pattern"):
            old = self._arrays[name][: max_depth + 2]
            new = np.zeros(max_depth + 2, old.dtype)
            new.view(np.uint8)[: old.nbytes] = old.view(np.uint8)
            self._attach(**{name: new})

    def _add_block(self, wanted: int) -> None:
        """All nodes go on in a new block. What they reserved in older ones stays where it is."""
        size = wanted + self._reserved // 2
        self._reserved += size
        if self._reserved > self._memory_limit:
            raise MemoryError
        self._blocks.append(np.empty(size + ALIGNMENT, np.uint8))
        start = (self._blocks[-1].ctypes.data + ALIGNMENT - 1) & -ALIGNMENT
        self._arrays["nodes"]["top"] = start
        self._set(memory_end=start + size, wanted=0)
