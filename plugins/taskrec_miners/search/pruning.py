"""Cuts the search by co-occurrence, `top_k`, `min_length` and `must_hold`."""

from taskrec_miners.search.memory import Record, int32s, int64s, kernel, reserve, uint8s
from taskrec_miners.search.state import LISTS

PAIR_SIDE = 1024
"""Items share the cells of the table of pairs modulo this, which only weakens the pruning."""
_MOST_SIBLINGS = 256


@kernel
def has_candidates(branch: Record, frame: Record, parent: Record, item: int, child: Record) -> bool:
    """An extension of `child` must have extended its parent too, and must often follow its last `item`."""
    child.candidates, child.candidate_count = parent.columns, parent.children
    # Lists count every column anyway, so a long check would cost more than it could save.
    if not branch.pairs or (frame.layout == LISTS and parent.children > _MOST_SIBLINGS):
        return True
    child.candidates = reserve(child, 4 * parent.children)
    candidates, siblings, names = int32s(child.candidates), int32s(parent.columns), int32s(frame.names)
    follows, count = uint8s(branch.pairs + (item & (PAIR_SIDE - 1)) * PAIR_SIDE), 0
    for index in range(parent.children):
        column = candidates[count] = siblings[index]
        count += follows[names[column] & (PAIR_SIDE - 1)]
    child.candidate_count = count
    return count > 0


@kernel
def holds(branch: Record, length: int, item: int) -> bool:
    """Whether the first `length` items of the current pattern hold `item`."""
    at = 0
    while at < length and int32s(branch.pattern)[at] != item:
        at += 1
    return at < length


@kernel
def clears_bar(branch: Record, length: int, final_length: int, support: int) -> bool:
    """Whether a pattern that starts with the current `length` items could rank as high as the k-th best."""
    if support != branch.bar_support:
        return bool(support > branch.bar_support)
    if final_length != branch.bar_length:
        return bool(final_length < branch.bar_length)
    pattern, bar = int32s(branch.pattern), int32s(branch.bar)
    for at in range(length):
        if pattern[at] != bar[at]:
            return bool(pattern[at] < bar[at])
    return True


@kernel
def drop_hopeless(branch: Record, frame: Record, node: Record) -> None:
    """Drops the entries whose suffix is too short for `min_length`, or lacks a missing required item.

    That lowers the supports only of patterns that fail those tests anyway.
    """
    starts, items, names = int64s(frame.starts), int32s(frame.items), int32s(frame.names)
    sequences, positions, marks = int32s(node.sequences), int32s(node.positions), int32s(node.marks)
    for index in range(-1, branch.required_count):
        item = int32s(branch.required)[index] if index >= 0 else -1
        if index >= 0 and holds(branch, branch.depth, item):
            continue
        size = found = 0
        for entry in range(node.size):
            sequence, position, mark = sequences[entry], positions[entry], marks[entry]
            start, end = starts[sequence] + position, starts[sequence + 1]
            # Under a gap a sequence has many entries, and the last one's find may lie ahead of this one too.
            found = max(found, start)
            while index >= 0 and found < end and names[items[found]] != item:
                found += 1
            sequences[size], positions[size], marks[size] = sequence, position, mark
            size += found < end and end - start >= branch.min_length - branch.depth
            branch.work -= 2 + min(found - start, 64)
        node.size = size
