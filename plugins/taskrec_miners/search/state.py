"""The records that hold a search. Every field is a 64-bit number; `[type]` marks the address of an array."""

from typing import Any

import numpy as np

from taskrec_miners.search.memory import records_of

LISTS, STEPS, BITMAPS, ROWS, STEP_BITMAPS = range(5)
"""The layouts of a frame. The first two are occurrence lists."""
REQUIRED, BANNED, STARTING, ENDING = 1, 2, 4, 8
"""The roles of an item, as bits."""
NEW, COUNTED, READY = range(3)
"""The stages of a node."""


def _record(*names: str) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for group in names for name in group.split()], align=True)


FRAME = _record(
    "layout size columns",
    "half",  # steps: the first column that adds to the pattern's last step; 0 in the other layouts
    "starts items weights",  # [int64], [int32], [int64]: the sequences, with columns for items
    "names",  # [int32] each column's item
    "origins",  # [int32] each sequence's row in the input, if none are merged
    "table stride",  # the bitmaps and the words of each, or the rows and the blocks of each
    "first_words",  # [int32] bitmaps: where each sequence starts
    "ranks follows",  # rows: [uint8] see `rows.build`; [uint32] for each column, those that often follow it
)
"""Sequences to search in: the input, or a node's suffixes with only the items that are still frequent."""

NODE = _record(
    "stage frame support",
    "column",  # of the pattern's last item, in the parent's frame
    "missing",  # how many required items the pattern lacks
    "size sequences positions",  # [int32] entries: a sequence, and how many of its items the pattern used up
    "marks",  # [int32] each entry's record (rows), word (bitmaps) or position after its first item (steps)
    "masks",  # [int64] the bits of that word that lie ahead (bitmaps), or end the pattern (step bitmaps)
    "capacity",  # rows: `masks` is [uint32] the columns ahead of each entry, so many for each block
    "sums",  # [int32] rows: each column's support so far
    "candidates candidate_count",  # [int32] the columns that could extend it, in order; for rows, as bits
    "children columns supports",  # [int32], [int64]: the frequent extensions, in order
    "sizes firsts",  # [int64] lists: each child's number of entries, and where they start in...
    "child_sequences child_positions child_marks",  # ...these [int32]
    "reach reaches",  # lists: the entries' weight, which no extension can pass; [int64] each child's
    "occurrences kept",  # lists: the entries of all extensions, and of the frequent ones
    "next end",  # the children that this branch has yet to visit
    "top",  # the first free byte
)
"""A pattern on the path from the root, with its pseudo-projection."""

TALLY = _record("support size seen slot")
"""Scratch for one column. `seen` holds 0 or a stamp, and those only grow; the rest is zero between uses."""

BRANCH = _record(
    "min_support min_length max_length closed maximal distinct",
    "has_starts has_ends",  # whether a pattern must start, and end, with an item of that role
    "last_start",  # itemsets: the greatest item that may start a pattern
    "itemsets bounded",  # whether a step may hold several items; whether gaps or times are bounded
    "gap",  # `max_gap` if positions are steps, or else 0
    "opens closes",  # [int32] for each item of the input, the positions between which the next step lies...
    "deadlines",  # ...and before which a match that it begins must end. Each may be 0 for no bound.
    "roles required required_count",  # [uint8] by item, [int32]
    "bar_support bar_length bar",  # [int32]: the k-th best pattern so far, which others must equal or beat
    "pairs",  # [uint8] which items often follow which, or 0 while that is unknown
    "capped",  # whether max_length cut the search anywhere
    "layout sparsity step_sparsity shrink_percent shrink_children shrink_entries table_bytes",  # see Tuning
    "depth max_depth nodes frames pattern",  # the path: [NODE], [FRAME], [int32]
    "memory_end wanted",  # where free memory ends, and how much more the walk stopped for
    "tallies insertions touched stamp",  # scratch: [TALLY], [TALLY], [int32]
    "work",  # the steps left before the walk pauses
    "stop patience",  # [uint8] a flag that ends it, and one that pauses it once `work` is below `patience`
    "found max_found max_items offsets items supports",  # the batch being filled
)
"""A part of the search tree, which one thread at a time walks."""

frame_at, node_at, tally_at, branch_at = map(records_of, (FRAME, NODE, TALLY, BRANCH))
