"""Cuts the search by `top_k`, `min_length` and `must_hold`."""

from taskrec_miners.search.memory import Record, int32s, int64s, kernel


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
