"""PrefixSpan (Pei et al., 2004): grows prefixes over pseudo-projections."""

from collections.abc import Callable

from taskrec.plugin import Miner, hookimpl
from taskrec_miners.search.miner import SearchMiner
from taskrec_miners.search.state import LISTS
from taskrec_miners.search.tuning import Tuning


class PrefixSpan(SearchMiner):
    name = "prefixspan"
    tuning = Tuning(LISTS, shrink_percent=80, shrink_children=2)


@hookimpl
def register_miners(register: Callable[[Miner], None]) -> None:
    register(PrefixSpan())
