"""The layout for dense nodes: for each sequence, a row that says how late each column last occurs in it.

One vector comparison with an entry's own place then counts 32 extensions at once. A row holds the rank
of each last occurrence rather than its position, so a byte is enough for a sequence of any length.
"""

from taskrec_miners.search.lanes import LANES, add_counters, count_above, equal_bits, zero_counters
from taskrec_miners.search.memory import (
    Record,
    clear,
    int32s,
    int64s,
    kernel,
    reserve,
    trailing_zeros,
    uint8s,
)

MOST_COLUMNS = _FULL = 255


@kernel
def table_bytes(sequences: int, items: int, columns: int) -> int:
    return sequences * (columns + LANES) + 2 * items + LANES


@kernel
def build(frame: Record, node: Record) -> None:
    """`table[sequence][column]`, 0 if absent. Without repeats, a rank is simply the position plus one."""
    starts, items = int64s(frame.starts), int32s(frame.items)
    frame.stride = (frame.columns + LANES - 1) & -LANES
    frame.table = reserve(node, frame.size * frame.stride)
    clear(frame.table, frame.size * frame.stride)
    if frame.repeats:
        frame.text, frame.ranks = reserve(node, starts[frame.size] + LANES), reserve(node, starts[frame.size])
    text, ranks = uint8s(frame.text), uint8s(frame.ranks)
    for sequence in range(frame.size):
        row, start, end = (
            uint8s(frame.table + sequence * frame.stride),
            starts[sequence],
            starts[sequence + 1],
        )
        if not frame.repeats:
            for at in range(start, end):
                row[items[at]] = at - start + 1
            continue
        rank = _FULL
        for at in range(end - 1, start - 1, -1):
            column = items[at]
            known = row[column]
            text[at], ranks[at], row[column] = column, rank, max(known, rank)
            rank -= known == 0


@kernel
def _count_block(frame: Record, node: Record, first_column: int, sums: int) -> None:
    """The supports of 32 columns, into `sums`. Byte counters are emptied just before one could overflow."""
    sequences, ranks, weights = int32s(node.sequences), int32s(node.marks), int64s(frame.weights)
    block, stride, counters, room = frame.table + first_column, frame.stride, zero_counters(), _FULL
    clear(sums, 8 * LANES)
    for entry in range(node.size):
        sequence = sequences[entry]
        row, weight = block + sequence * stride, weights[sequence]
        room -= weight
        if room < 0:
            add_counters(sums, counters, 1)
            counters, room = zero_counters(), _FULL - weight
            if room < 0:
                add_counters(sums, count_above(counters, row, ranks[entry], 1), weight)
                weight, room = 0, _FULL
        counters = count_above(counters, row, ranks[entry], weight)
    add_counters(sums, counters, 1)


@kernel
def count(branch: Record, frame: Record, node: Record, threshold: int) -> None:
    """Finds the node's children among its candidates, skipping the blocks of columns that have none."""
    candidates, sums = int32s(node.candidates), int64s(branch.sums)
    columns, supports, children, block = int32s(node.columns), int64s(node.supports), 0, -1
    for candidate in range(node.candidate_count):
        column = candidates[candidate]
        if column & -LANES != block:
            block = column & -LANES
            _count_block(frame, node, block, branch.sums)
            branch.work -= node.size
        columns[children], supports[children] = column, sums[column - block]
        children += supports[children] >= threshold
    node.children = children


@kernel
def project(frame: Record, parent: Record, column: int, child: Record) -> None:
    """Keeps the entries that have `column` ahead, each at its next occurrence."""
    child.sequences, child.marks = reserve(child, 4 * parent.size), reserve(child, 4 * parent.size)
    sequences, ranks, size = int32s(child.sequences), int32s(child.marks), 0
    parent_sequences, parent_ranks = int32s(parent.sequences), int32s(parent.marks)
    cells, stride = uint8s(frame.table + column), frame.stride
    if not frame.repeats:
        for entry in range(parent.size):
            sequence, passed = parent_sequences[entry], parent_ranks[entry]
            rank = cells[sequence * stride]
            sequences[size], ranks[size] = sequence, rank
            size += rank > passed
        child.size, child.positions = size, child.marks
        return
    for entry in range(parent.size):
        sequences[size] = entry
        size += cells[parent_sequences[entry] * stride] > parent_ranks[entry]
    child.size, child.positions = size, reserve(child, 4 * size)
    positions, parent_positions = int32s(child.positions), int32s(parent.positions)
    starts, text, ranks_after = int64s(frame.starts), frame.text, uint8s(frame.ranks)
    for kept in range(size):
        entry = sequences[kept]
        sequence = parent_sequences[entry]
        start = starts[sequence]
        at = start + parent_positions[entry]
        matches = equal_bits(text + at, column)
        while not matches:
            at += LANES
            matches = equal_bits(text + at, column)
        at += trailing_zeros(matches)
        sequences[kept], positions[kept], ranks[kept] = sequence, at + 1 - start, ranks_after[at]
