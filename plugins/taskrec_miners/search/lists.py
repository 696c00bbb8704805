"""PrefixSpan's layout: the sequences as they are, and for each child a list of where it occurs.

The work follows the length of the suffixes, whatever the alphabet, so it suits sparse nodes. It is also the
only layout that knows `max_gap`. Then a node has an entry for every place where its pattern can end.
"""

from taskrec_miners.search.memory import Record, int32s, int64s, kernel, reserve, uint8s
from taskrec_miners.search.state import BANNED, tally_at

_WHOLE = 1 << 40


@kernel
def _reach(branch: Record) -> int:
    """How far past an entry the next item may lie."""
    return branch.max_gap if branch.max_gap and branch.depth else _WHOLE


@kernel
def count(branch: Record, frame: Record, node: Record, threshold: int) -> None:
    """Finds the node's children in one pass over its suffixes, with no branch that depends on an item."""
    starts, items, weights = int64s(frame.starts), int32s(frame.items), int64s(frame.weights)
    sequences, positions, touched = int32s(node.sequences), int32s(node.positions), int32s(branch.touched)
    tallies, before, reach, gapped = branch.tallies, branch.stamp, _reach(branch), branch.max_gap > 0
    distinct = end = scanned = 0
    for entry in range(node.size):
        sequence = sequences[entry]
        stamp, weight, start = before + 1 + sequence, weights[sequence], starts[sequence] + positions[entry]
        start, end = max(start, end), min(start + reach, starts[sequence + 1])
        scanned += end - start
        for at in range(start, end):
            column = items[at]
            tally = tally_at(tallies, column)
            seen, tally.seen = tally.seen, stamp
            touched[distinct] = column
            distinct += seen <= before
            tally.support += weight * (seen != stamp)
            tally.size += (seen != stamp) | gapped
    branch.stamp += frame.size
    branch.work -= 3 * (scanned + node.size + distinct)
    _collect(branch, frame, node, distinct, threshold)


@kernel
def _collect(branch: Record, frame: Record, node: Record, distinct: int, threshold: int) -> None:
    """Makes children of the frequent ones among the `distinct` touched columns, and zeroes the tallies."""
    touched, names, roles = int32s(branch.touched), int32s(frame.names), uint8s(branch.roles)
    columns, supports = int32s(node.columns), int64s(node.supports)
    children = occurrences = kept = 0
    for index in range(distinct):
        tally = tally_at(branch.tallies, touched[index])
        occurrences += tally.size
        if tally.support >= threshold and roles[names[touched[index]]] != BANNED:
            columns[children] = touched[index]
            children += 1
        else:
            tally.support = tally.size = 0
    _sort(node.columns, children)
    node.sizes = reserve(node, 8 * children)
    for child in range(children):
        tally = tally_at(branch.tallies, columns[child])
        supports[child], int64s(node.sizes)[child] = tally.support, tally.size
        kept += tally.size
        tally.support = tally.size = 0
    node.children, node.occurrences, node.kept = children, occurrences, kept


@kernel
def _sort(address: int, size: int) -> None:
    """Shell sort, which is insertion sort for the handful of children that most nodes have."""
    values, step = int32s(address), size
    while step > 1:
        step = step // 3 + 1 if step > 12 else 1
        for at in range(step, size):
            value, hole = values[at], at
            while hole >= step and values[hole - step] > value:
                values[hole] = values[hole - step]
                hole -= step
            values[hole] = value


@kernel
def delivery_bytes(node: Record) -> int:
    size: int = 8 * (node.kept + 2 * node.children)
    return size


@kernel
def deliver(branch: Record, frame: Record, node: Record) -> None:
    """Lists the entries of all children in one more pass.

    Each item is written at its column's slot, which moves on only if the item counts. So every list ends in
    a spare slot, and the columns that are not children share slot 0.
    """
    starts, items, tallies = int64s(frame.starts), int32s(frame.items), branch.tallies
    sequences, positions, columns = int32s(node.sequences), int32s(node.positions), int32s(node.columns)
    node.firsts = reserve(node, 8 * node.children)
    firsts, sizes, slots = int64s(node.firsts), int64s(node.sizes), 1
    for child in range(node.children):
        firsts[child] = tally_at(tallies, columns[child]).slot = slots
        slots += sizes[child] + 1
    node.child_sequences, node.child_positions = reserve(node, 4 * slots), reserve(node, 4 * slots)
    child_sequences, child_positions = int32s(node.child_sequences), int32s(node.child_positions)
    before, reach, gapped, end = branch.stamp, _reach(branch), branch.max_gap > 0, 0
    for entry in range(node.size):
        sequence = sequences[entry]
        stamp, origin = before + 1 + sequence, starts[sequence]
        start = origin + positions[entry]
        start, end = max(start, end), min(start + reach, starts[sequence + 1])
        for at in range(start, end):
            tally = tally_at(tallies, items[at])
            slot, seen, tally.seen = tally.slot, tally.seen, stamp
            child_sequences[slot], child_positions[slot] = sequence, at + 1 - origin
            tally.slot = slot + ((slot > 0) & ((seen != stamp) | gapped))
    branch.stamp += frame.size
    for child in range(node.children):
        tally = tally_at(tallies, columns[child])
        sizes[child], tally.slot = tally.slot - firsts[child], 0


@kernel
def project(parent: Record, index: int, child: Record) -> None:
    first = int64s(parent.firsts)[index]
    child.size, child.sequences = int64s(parent.sizes)[index], parent.child_sequences + 4 * first
    child.positions = child.marks = parent.child_positions + 4 * first
