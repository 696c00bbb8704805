"""The kernel that walks a branch depth first, in dictionary order. It has no recursion, and can pause."""

import zlib
from collections.abc import Callable
from pathlib import Path

from numba import njit

from taskrec.plugin import SAME_STEP
from taskrec_miners.search import bitmaps, closure, frames, lists, pruning, rows, step_bitmaps, steps
from taskrec_miners.search.memory import ALIGNMENT, Record, int32s, int64s, kernel, reserve, uint8s
from taskrec_miners.search.state import (
    BITMAPS,
    COUNTED,
    LISTS,
    NEW,
    READY,
    REQUIRED,
    ROWS,
    STEP_BITMAPS,
    STEPS,
    branch_at,
    frame_at,
    node_at,
)

_PADDING = 32 * ALIGNMENT
"""Covers the rounding of every reservation in one step."""


@kernel
def _has_room(branch: Record, node: Record, size: int) -> bool:
    if node.top + size + _PADDING <= branch.memory_end:
        return True
    branch.wanted = size + _PADDING
    return False


@kernel
def _needs_entries(branch: Record) -> bool:
    """Whether the current node's children have any use for their projections."""
    return bool(branch.depth + 1 < branch.max_length or branch.closed or branch.maximal)


@kernel
def _threshold(branch: Record) -> int:
    return int(max(branch.min_support, branch.bar_support))


@kernel
def _count(branch: Record, frame: Record, node: Record) -> None:
    """Finds the node's frequent extensions."""
    is_short = bool(node.missing or branch.has_ends or branch.depth + 1 < branch.min_length)
    if is_short and frame.layout != STEP_BITMAPS:
        pruning.drop_hopeless(branch, frame, node)
    threshold = _threshold(branch)
    most = frame.columns if frame.layout <= STEPS or frame.layout == ROWS else node.candidate_count
    node.columns, node.supports = reserve(node, 4 * most), reserve(node, 8 * most)
    if frame.layout == LISTS:
        lists.count(branch, frame, node, threshold)
    elif frame.layout == BITMAPS:
        bitmaps.count(branch, frame, node, threshold)
    elif frame.layout == ROWS:
        rows.count(frame, node, threshold, is_short)
    elif frame.layout == STEPS:
        steps.count(branch, frame, node, threshold)
    else:
        step_bitmaps.count(branch, frame, node, threshold)
    node.stage, node.next, node.end = COUNTED, 0, node.children


@kernel
def _prepare(branch: Record, frame: Record, node: Record) -> None:
    """Readies the node to project its children, unless memory is short."""
    if node.children and _needs_entries(branch):
        layout, size = frames.plan(branch, frame, node)
        if not _has_room(branch, node, size + (lists.delivery_bytes(node) if frame.layout <= STEPS else 0)):
            return
        if layout != frames.STAY:
            node.frame = branch.depth + 1
            old, frame = frame, frame_at(branch.frames, node.frame)
            frames.shrink(branch, old, node, frame, layout)
            if layout == ROWS:
                rows.look_ahead(branch, frame, node, node_at(branch.nodes, node.frame), _threshold(branch))
        if frame.layout == LISTS:
            lists.deliver(branch, frame, node)
        elif frame.layout == STEPS:
            steps.deliver(branch, frame, node)
    node.stage = READY


@kernel
def _emit(branch: Record, length: int, support: int) -> None:
    offsets, pattern, found = int64s(branch.offsets), int32s(branch.pattern), branch.found
    items = int32s(branch.items + 4 * offsets[found])
    for at in range(length):
        items[at] = pattern[at]
    offsets[found + 1], int64s(branch.supports)[found] = offsets[found] + length, support
    branch.found += 1


@kernel
def _visit(branch: Record, frame: Record, node: Record) -> None:
    """Takes the node's next child: reports its pattern if that passes, and descends if a longer one might."""
    index, length = node.next, branch.depth + 1
    node.next += 1
    column, child = int32s(node.columns)[index], node_at(branch.nodes, length)
    int32s(branch.pattern)[length - 1] = int32s(frame.names)[column]
    item = int32s(frame.names)[column] & ~SAME_STEP
    child.stage, child.frame, child.top, child.column = NEW, node.frame, node.top, column
    child.support, child.missing = int64s(node.supports)[index], node.missing
    if node.missing and uint8s(branch.roles)[item] & REQUIRED:
        child.missing -= not pruning.holds(branch, length - 1, item)
    shortest = max(length + child.missing, branch.min_length)
    passes = shortest == length and pruning.clears_bar(branch, length, length, child.support)
    extends = pruning.clears_bar(branch, length, max(shortest, length + 1), child.support)
    if branch.distinct or branch.has_starts or branch.has_ends:
        may_pass, may_extend = pruning.check_items(branch, length)
        passes, extends = passes and may_pass, extends and may_extend
    judges = branch.closed or branch.maximal
    if extends or judges:
        extends = pruning.has_candidates(branch, frame, node, item, child) and extends
    if extends and max(shortest, length + 1) > branch.max_length:
        extends, branch.capped = False, True
    branch.work -= 16
    if extends or (passes and judges):
        if frame.layout <= STEPS:
            lists.project(node, index, child)
            extends = extends and child.reach >= _threshold(branch)
        elif frame.layout == BITMAPS:
            bitmaps.project(frame, node, column, child)
        elif frame.layout == ROWS:
            extends = (
                rows.project(branch, frame, node, column, child, _threshold(branch), not judges) and extends
            )
        else:
            step_bitmaps.project(frame, node, column, child)
        branch.work -= 0 if frame.layout <= STEPS or frame.layout == ROWS else node.size + child.size
        if judges:
            passes, extends = closure.judge(branch, frame, child, passes, extends)
    if passes:
        _emit(branch, length, child.support)
    branch.depth += extends


@kernel
def _walk(branch: Record) -> None:
    while branch.depth >= 0 and not branch.wanted and not uint8s(branch.stop)[0]:
        node = node_at(branch.nodes, branch.depth)
        frame = frame_at(branch.frames, node.frame)
        if node.stage == NEW and _has_room(branch, node, 24 * (frame.columns + node.size)):
            _count(branch, frame, node)
        if node.stage == COUNTED:
            _prepare(branch, frame, node)
        elif node.stage == READY and node.next == node.end:
            branch.depth -= 1
        elif node.stage == READY:
            items = int64s(branch.offsets)[branch.found] + branch.depth
            is_full = branch.found == branch.max_found or items >= branch.max_items
            is_wanted = uint8s(branch.stop)[1] and branch.work < branch.patience
            if is_full or is_wanted or branch.work <= 0 or branch.depth == branch.max_depth:
                return
            scratch = closure.scratch_bytes(node.size, branch.depth + 1) * (branch.closed or branch.maximal)
            entries = node.size + (frame.stride - frame.size) * (frame.layout == STEP_BITMAPS)
            size = (
                rows.node_bytes(entries, frame.stride)
                if frame.layout == ROWS
                else 16 * (entries + node.children)
            )
            if _has_room(branch, node, size + scratch):
                _visit(branch, frame, node)


def _cached_walk(sources: int) -> Callable[[int], int]:
    """numba's cache overlooks changes to callees in other files, but not to a closure's values."""

    @njit(nogil=True, cache=True)
    def walk(address: int) -> int:
        """Advances the BRANCH at `address` until it is done, has spent its work, or lacks room."""
        _walk(branch_at(address, 0))
        return sources

    return walk


walk = _cached_walk(zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))))
