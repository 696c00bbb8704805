"""The contract between taskrec and a miner. A plugin needs nothing else of the host."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pluggy
from numpy.typing import NDArray

CONTRACT = 1
hookimpl = pluggy.HookimplMarker("taskrec")

OptionValue = bool | int | float | str


@dataclass(frozen=True)
class Sequences:
    """Sequence `s` is `items[offsets[s]:offsets[s + 1]]`, and counts `weights[s]` times.

    Items are ids from 0 to `alphabet - 1`.
    """

    offsets: NDArray[np.int64]
    items: NDArray[np.int32]
    weights: NDArray[np.int64]
    alphabet: int


@dataclass(frozen=True)
class Constraints:
    min_support: int
    min_length: int = 1
    max_length: int | None = None
    max_gap: int | None = None
    top_k: int | None = None
    closed: bool = False
    maximal: bool = False
    must_hold: tuple[int, ...] = ()
    must_not_hold: tuple[int, ...] = ()


@dataclass(frozen=True)
class PatternBatch:
    """Pattern `p` is `items[offsets[p]:offsets[p + 1]]`, with support `supports[p]`."""

    offsets: NDArray[np.int64]
    items: NDArray[np.int32]
    supports: NDArray[np.int64]


@dataclass(frozen=True)
class Clustering:
    """`contexts[a]` is the context of action `a`. `curve[n - 1]` is the validation accuracy with n clusters."""

    contexts: NDArray[np.int32]
    curve: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True)
class Option:
    """A setting of a miner. Its type is that of its default."""

    name: str
    default: OptionValue
    help: str
    minimum: float | None = None
    maximum: float | None = None


@dataclass(frozen=True)
class Run:
    """What a miner is given besides its data. It should stop soon after `cancel[0]` turns non-zero."""

    options: Mapping[str, OptionValue] = field(default_factory=dict)
    threads: int = 1
    cancel: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(1, np.uint8))


class Miner(ABC):
    name: ClassVar[str]
    contract: ClassVar[int] = CONTRACT
    options: ClassVar[Sequence[Option]] = ()


class PatternMiner(Miner):
    applies: ClassVar[frozenset[str]] = frozenset()
    """The fields of `Constraints` that the miner applies itself, besides `min_support`."""

    @abstractmethod
    def mine(self, sequences: Sequences, constraints: Constraints, run: Run) -> Iterable[PatternBatch]: ...


class ContextMiner(Miner):
    @abstractmethod
    def cluster(self, train: Sequences, validation: Sequences, run: Run) -> Clustering: ...


@pluggy.HookspecMarker("taskrec")
def register_miners(register: Callable[[Miner], None]) -> None:
    """The one hook: call `register` with each miner of the plugin."""
