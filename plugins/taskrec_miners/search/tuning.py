"""What shapes the search's speed. No value here changes a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    layout: int
    """The layout for dense nodes."""
    sparsity: int = 40
    """A node is dense if at least one in this many pairs of an entry and a child occurs."""
    step_sparsity: int = 6
    """The same for itemsets."""
    shrink_percent: int = 25
    """A node gets a frame of its own when no more than this share of its frame is still of use..."""
    shrink_children: int = 12
    """...and it has at least this many children to gain from it..."""
    shrink_entries: int = 1024
    """...and, if it is in rows, this many entries."""
    pairs_after: int = 1 << 13
    """Frequent pairs are mined for pruning once the patterns have this many items beyond three each."""
    table_bytes: int = 256 << 20
    """A node whose bitmaps or rows would be larger stays with lists."""
    slice_work: int = 1 << 24
    """The most steps, of about ten instructions each, between two batches of a branch."""
    batch_patterns: int = 1 << 15
    block_bytes: int = 1 << 20
    """A branch's first block of working memory."""
