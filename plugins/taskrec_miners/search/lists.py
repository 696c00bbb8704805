"""PrefixSpan's layout: the sequences as they are, and for each child a list of where it occurs.

The work follows the length of the suffixes, whatever the alphabet, so it suits sparse nodes.
"""

from taskrec.plugin import SAME_STEP
from taskrec_miners.search.memory import (
    Record,
    after,
    inlined,
    int32s,
    int64s,
    kernel,
    only_if,
    prefetch,
    reserve,
    uint8s,
)
from taskrec_miners.search.state import BANNED, tally_at

_AHEAD = 6
_COLUMNS_PER_ENTRY = 4


@inlined
def prefetch_entries(frame: Record, node: Record, entry: int) -> None:
    """Asks for the data of entries that come soon. The processor cannot see past a short suffix's end."""
    if entry + 2 * _AHEAD < node.size:
        sequences = int32s(node.sequences)
        prefetch(frame.starts + 8 * sequences[entry + 2 * _AHEAD])
        prefetch(frame.weights + 8 * sequences[entry + 2 * _AHEAD])
        start = int64s(frame.starts)[sequences[entry + _AHEAD]] + int32s(node.positions)[entry + _AHEAD]
        prefetch(frame.items + 4 * start)


@kernel
def notes_columns(frame: Record, node: Record) -> bool:
    """Whether it is cheaper to note the columns that a count touches than to look at them all afterwards."""
    return bool(frame.columns > _COLUMNS_PER_ENTRY * node.size)


@inlined
def count_item(
    branch: Record, tally: Record, column: int, stamp: int, weight: int, every: bool, notes: bool, noted: int
) -> tuple[int, int]:
    """Counts one occurrence, with no branch that depends on it. `stamp` stands for its sequence.

    A column's size grows by `every` occurrence or by a sequence's first. Returns the column's support so far,
    and how many columns are noted.
    """
    seen, tally.seen = tally.seen, stamp
    tally.support = support = tally.support + only_if(seen != stamp, weight)
    tally.size += (seen != stamp) | every
    if notes:
        int32s(branch.touched)[noted] = column
        noted += seen <= branch.stamp
    return support, noted


@kernel
def count(branch: Record, frame: Record, node: Record, threshold: int) -> None:
    """Finds the node's children in one pass over its suffixes, which ends once none can be frequent."""
    starts, sequences, positions = int64s(frame.starts), int32s(node.sequences), int32s(node.positions)
    items, tallies, notes = int32s(frame.items), branch.tallies, notes_columns(frame, node)
    noted, scanned, best, unseen = 0, 0, 0, node.reach
    for entry in range(node.size):
        if best + unseen < threshold:
            break
        prefetch_entries(frame, node, entry)
        sequence = sequences[entry]
        at, end = starts[sequence] + positions[entry], starts[sequence + 1]
        stamp, weight = branch.stamp + 1 + sequence, int64s(frame.weights)[sequence]
        scanned, unseen = scanned + 1 + end - at, unseen - weight
        while at < end:
            tally = tally_at(tallies, items[at])
            support, noted = count_item(branch, tally, items[at], stamp, weight, False, notes, noted)
            best, at = max(best, support), after(at)
    branch.work -= 3 * (scanned + noted)
    collect(branch, frame, node, noted, threshold)


@kernel
def collect(branch: Record, frame: Record, node: Record, noted: int, threshold: int) -> None:
    """Makes children of the frequent columns, and zeroes the tallies."""
    touched, names, roles = int32s(branch.touched), int32s(frame.names), uint8s(branch.roles)
    columns, supports, notes = int32s(node.columns), int64s(node.supports), notes_columns(frame, node)
    children = occurrences = kept = 0
    branch.stamp += frame.size
    for index in range(noted if notes else frame.columns):
        column = touched[index] if notes else index
        tally = tally_at(branch.tallies, column)
        occurrences += tally.size
        if tally.support >= threshold and not roles[names[column] & ~SAME_STEP] & BANNED:
            columns[children] = column
            children += 1
        else:
            tally.support = tally.size = 0
    sort(node.columns, children * notes)
    node.sizes = reserve(node, 8 * children)
    for child in range(children):
        tally = tally_at(branch.tallies, columns[child])
        supports[child], int64s(node.sizes)[child] = tally.support, tally.size
        kept += tally.size
        tally.support = tally.size = 0
    node.children, node.occurrences, node.kept = children, occurrences, kept


@kernel
def sort(address: int, size: int) -> None:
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
    size: int = 12 * (node.kept + 3 * node.children)
    return size


@kernel
def open_slots(branch: Record, node: Record) -> int:
    """Reserves the children's lists, points each child's tally at its own, and returns their total size.

    Each item is written at its column's slot, which moves on only if the item counts. So every list ends in
    a spare slot, and the columns that are not children share slot 0.
    """
    node.firsts, node.reaches, slots = reserve(node, 8 * node.children), node.supports, 1
    for child in range(node.children):
        int64s(node.firsts)[child] = tally_at(branch.tallies, int32s(node.columns)[child]).slot = slots
        slots += int64s(node.sizes)[child] + 1
    node.child_sequences = reserve(node, 4 * slots)
    node.child_positions = node.child_marks = reserve(node, 4 * slots)
    return slots


@kernel
def close_slots(branch: Record, node: Record) -> None:
    for child in range(node.children):
        tally = tally_at(branch.tallies, int32s(node.columns)[child])
        int64s(node.sizes)[child], tally.slot = tally.slot - int64s(node.firsts)[child], 0


@kernel
def deliver(branch: Record, frame: Record, node: Record) -> None:
    """Lists the entries of all children in one more pass, from each suffix's end to its start.

    Only another child can extend a child, so an entry with none ahead is left out, unless closure needs it.
    """
    open_slots(branch, node)
    starts, items, tallies, before = int64s(frame.starts), int32s(frame.items), branch.tallies, branch.stamp
    sequences, positions = int32s(node.sequences), int32s(node.positions)
    child_sequences, child_positions = int32s(node.child_sequences), int32s(node.child_positions)
    keeps_all = branch.closed | branch.maximal
    for entry in range(node.size):
        prefetch_entries(frame, node, entry)
        sequence, has_ahead = sequences[entry], keeps_all
        stamp, origin, weight = before + 1 + sequence, starts[sequence], int64s(frame.weights)[sequence]
        at, start = starts[sequence + 1], origin + positions[entry]
        while at > start:
            tally = tally_at(tallies, items[at - 1])
            slot = only_if(has_ahead != 0, tally.slot)
            is_new, has_ahead = (slot > 0) & (tally.seen != stamp), has_ahead | tally.slot
            # An earlier occurrence takes the place of the later one.
            target = slot - ((slot > 0) & (not is_new))
            child_sequences[target], child_positions[target] = sequence, at - origin
            tally.seen, tally.slot = only_if(slot > 0, stamp), tally.slot + is_new
            tally.support, at = tally.support + only_if(is_new, weight), after(at - 2)
    branch.stamp += frame.size
    close_slots(branch, node)
    node.reaches = reserve(node, 8 * node.children)
    for child in range(node.children):
        tally = tally_at(tallies, int32s(node.columns)[child])
        int64s(node.reaches)[child], tally.support = tally.support, 0


@kernel
def project(parent: Record, index: int, child: Record) -> None:
    first, child.reach = int64s(parent.firsts)[index], int64s(parent.reaches)[index]
    child.size, child.sequences = int64s(parent.sizes)[index], parent.child_sequences + 4 * first
    child.positions, child.marks = parent.child_positions + 4 * first, parent.child_marks + 4 * first
