"""Copies a node's suffixes into a smaller frame, where that pays, and chooses the frame's layout."""

from taskrec_miners.search import bitmaps, rows
from taskrec_miners.search.memory import Record, clear, int32s, int64s, kernel, reserve, uint8s
from taskrec_miners.search.state import BITMAPS, LISTS, ROWS, tally_at

STAY = -1
_MIX = 0x2545F4914F6CDD1D


@kernel
def _suffix_items(frame: Record, node: Record) -> int:
    starts, sequences, positions, items = (
        int64s(frame.starts),
        int32s(node.sequences),
        int32s(node.positions),
        0,
    )
    for entry in range(node.size):
        items += starts[sequences[entry] + 1] - starts[sequences[entry]] - positions[entry]
    return items


@kernel
def plan(branch: Record, frame: Record, node: Record) -> tuple[int, int]:
    """The layout of the node's own frame, or STAY if it needs none; and the most bytes that it takes."""
    layout = STAY
    if frame.layout != LISTS:
        has_shrunk = 100 * node.children <= branch.shrink_percent * frame.columns
        if has_shrunk and node.children >= branch.shrink_children:
            layout = frame.layout
    elif not branch.max_gap:
        has_shrunk = 100 * node.kept <= branch.shrink_percent * node.occurrences
        if branch.depth == 0 or (has_shrunk and node.children >= branch.shrink_children):
            layout = LISTS
    is_dense = frame.layout == LISTS and node.size * node.children <= branch.sparsity * node.kept
    may_switch = is_dense and not branch.max_gap and branch.layout != LISTS
    if layout == STAY and not may_switch:
        return STAY, 0
    items = _suffix_items(frame, node)
    if branch.layout == BITMAPS:
        table = bitmaps.table_bytes(node.size, items, node.children)
        may_switch = may_switch and table <= branch.table_bytes
    else:
        table = rows.table_bytes(node.size, items, node.children)
        may_switch = may_switch and table <= branch.table_bytes and node.children <= rows.MOST_COLUMNS
    if may_switch:
        layout = branch.layout
    return layout, 4 * (items + node.children) + 56 * node.size + (table if layout > LISTS else 0)


@kernel
def shrink(branch: Record, old: Record, node: Record, frame: Record, layout: int) -> None:
    """Fills `frame` with the node's suffixes, and moves the node to it. Its children become the columns."""
    frame.layout, frame.columns, frame.names = layout, node.children, reserve(node, 4 * node.children)
    columns = int32s(node.columns)
    for child in range(node.children):
        int32s(frame.names)[child] = int32s(old.names)[columns[child]]
        tally_at(branch.tallies, columns[child]).slot = child + 1
    _copy_suffixes(branch, old, node, frame)
    for child in range(node.children):
        tally_at(branch.tallies, columns[child]).slot, columns[child] = 0, child
    frame.repeats = old.repeats and _has_repeats(branch, frame)
    node.size, node.sequences = frame.size, reserve(node, 4 * frame.size)
    node.positions = node.marks = reserve(node, 4 * frame.size)
    sequences, positions = int32s(node.sequences), int32s(node.positions)
    for entry in range(frame.size):
        sequences[entry], positions[entry] = entry, 0
    if layout == ROWS:
        rows.build(frame, node)
    elif layout == BITMAPS:
        bitmaps.build(frame, node)
        bitmaps.transform(frame, node)


@kernel
def _copy_suffixes(branch: Record, old: Record, node: Record, frame: Record) -> None:
    """Keeps the columns that have a slot, drops empty suffixes, and merges equal ones through a hash table.

    Closed and maximal patterns are judged on whole sequences, so for them none are merged.
    """
    buckets = 2
    while buckets < 2 * node.size:
        buckets *= 2
    frame.starts, frame.weights = reserve(node, 8 * node.size + 8), reserve(node, 8 * node.size)
    frame.origins, table = reserve(node, 4 * node.size), int32s(node.top)
    clear(reserve(node, 4 * buckets), 4 * buckets)
    frame.items, tallies, merges = node.top, branch.tallies, not (branch.closed or branch.maximal)
    starts, items, weights = int64s(frame.starts), int32s(frame.items), int64s(frame.weights)
    old_starts, old_items = int64s(old.starts), int32s(old.items)
    starts[0] = size = 0
    for entry in range(node.size):
        sequence = int32s(node.sequences)[entry]
        start = end = starts[size]
        for at in range(old_starts[sequence] + int32s(node.positions)[entry], old_starts[sequence + 1]):
            slot = tally_at(tallies, old_items[at]).slot
            items[end] = slot - 1
            end += slot > 0
        if end == start or uint8s(branch.stop)[0]:
            continue
        starts[size + 1], weights[size], twin = end, 0, size
        int32s(frame.origins)[size] = int32s(old.origins)[sequence]
        if merges:
            bucket = _bucket(frame, size, table, buckets - 1)
            table[bucket] = table[bucket] or size + 1
            twin = table[bucket] - 1
        weights[twin] += int64s(old.weights)[sequence]
        size += twin == size
    frame.size = size
    reserve(node, 4 * starts[size])
    branch.work -= 4 * (starts[size] + 4 * node.size)


@kernel
def _bucket(frame: Record, sequence: int, table: Record, mask: int) -> int:
    """The bucket that holds an equal sequence's number plus one, or else the empty one where it belongs."""
    starts, items = int64s(frame.starts), int32s(frame.items)
    start, length = starts[sequence], starts[sequence + 1] - starts[sequence]
    digest = length
    for at in range(start, start + length):
        digest = digest * 33 + items[at]
    bucket: int = (((digest ^ (digest >> 32)) * _MIX) >> 32) & mask
    while table[bucket]:
        other = starts[table[bucket] - 1]
        if starts[table[bucket]] - other == length:
            step = 0
            while step < length and items[other + step] == items[start + step]:
                step += 1
            if step == length:
                break
        bucket = (bucket + 1) & mask
    return bucket


@kernel
def _has_repeats(branch: Record, frame: Record) -> bool:
    starts, items = int64s(frame.starts), int32s(frame.items)
    for sequence in range(frame.size):
        stamp = branch.stamp = branch.stamp + 1
        for at in range(starts[sequence], starts[sequence + 1]):
            tally = tally_at(branch.tallies, items[at])
            if tally.seen == stamp:
                return True
            tally.seen = stamp
    return False
