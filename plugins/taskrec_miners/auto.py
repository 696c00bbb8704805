"""The default miner. At each node it chooses occurrence lists if sparse, and vectorised rows if dense."""

from collections.abc import Callable

from taskrec.plugin import Miner, hookimpl
from taskrec_miners.search.miner import SearchMiner
from taskrec_miners.search.state import ROWS
from taskrec_miners.search.tuning import Tuning


class Auto(SearchMiner):
    name = "auto"
    tuning = Tuning(ROWS)


@hookimpl
def register_miners(register: Callable[[Miner], None]) -> None:
    register(Auto())
