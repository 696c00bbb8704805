"""SPAM: vertical bitmaps with S-step pruning. Lists narrow a node whose bitmaps would be nearly all zeros."""

from collections.abc import Callable

from taskrec.plugin import Miner, hookimpl
from taskrec_miners.search.miner import SearchMiner
from taskrec_miners.search.state import BITMAPS
from taskrec_miners.search.tuning import Tuning


class Spam(SearchMiner):
    name = "spam"
    tuning = Tuning(BITMAPS)


@hookimpl
def register_miners(register: Callable[[Miner], None]) -> None:
    register(Spam())
