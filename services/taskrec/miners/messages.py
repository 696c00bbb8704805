"""Miners and their results as the messages of `mining.proto`, for the service and for `--json`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taskrec.errors import InvalidArgumentError, ResourceExhaustedError
from taskrec.miners.library import mine
from taskrec.miners.patterns import Patterns
from taskrec.miners.registry import MinerInfo, OnLoad, load_registry
from taskrec.plugin import Constraints, Option
from taskrec.v1 import mining_pb2 as pb

MOST_PATTERNS = 500_000
MOST_BYTES = 60 << 20
"""A response must fit in one message."""


def _limits(message: pb.Constraints) -> dict[str, Any]:
    """The fields that are set, but for the items. In a message, zero means unset."""
    names = ("min_length", "max_length", "max_gap", "top_k", "closed", "maximal")
    return {name: getattr(message, name) for name in names if getattr(message, name)}


def constraints_of(message: pb.Constraints, min_support: int, names: Sequence[str]) -> Constraints:
    """Item `i` is `names[i]`. Every required item must be among them."""
    if absent := set(message.must_hold) - set(names):
        raise InvalidArgumentError("must_hold", f"{min(absent)[:80]!r} does not occur")
    held, banned = (
        tuple(item for item, name in enumerate(names) if name in wanted)
        for wanted in (set(message.must_hold), set(message.must_not_hold))
    )
    return Constraints(min_support, must_hold=held, must_not_hold=banned, **_limits(message))


def mine_sequences(
    request: pb.MineSequencesRequest, cancel: NDArray[np.uint8] | None = None, on_load: OnLoad = None
) -> pb.MineSequencesResponse:
    wanted = request.constraints
    if not request.min_support and not wanted.top_k:
        raise InvalidArgumentError("min_support", "is required unless top_k is set")
    if request.max_patterns > MOST_PATTERNS:
        raise InvalidArgumentError("max_patterns", f"must be at most {MOST_PATTERNS}")
    patterns = mine(
        [sequence.items for sequence in request.sequences],
        request.min_support or 1,
        miner=load_registry(on_load).pattern_miner(request.miner or "auto"),
        must_hold=list(wanted.must_hold),
        must_not_hold=list(wanted.must_not_hold),
        max_patterns=request.max_patterns or MOST_PATTERNS,
        options=dict(request.miner_options),
        cancel=cancel,
        **_limits(wanted),
    )
    # Each item and each pattern takes a few bytes besides its content.
    widths = np.array([len(str(name).encode()) + 3 for name in patterns.names], np.int64)
    if np.bincount(patterns.batch.items, minlength=len(widths)) @ widths + 10 * len(patterns) > MOST_BYTES:
        problem = f"the patterns take more than {MOST_BYTES >> 20} MiB"
        raise ResourceExhaustedError(f"{problem}; raise min_support, or set max_length or top_k")
    return patterns_message(patterns)


def patterns_message(patterns: Patterns) -> pb.MineSequencesResponse:
    found = (pb.Pattern(items=map(str, items), support=support) for items, support in patterns)
    return pb.MineSequencesResponse(patterns=found, min_support=patterns.support)


def list_miners(on_load: OnLoad = None) -> pb.ListMinersResponse:
    described = sorted(load_registry(on_load).describe(), key=lambda info: info.name)
    return pb.ListMinersResponse(miners=map(_miner_message, described))


def _miner_message(info: MinerInfo) -> pb.Miner:
    fields: dict[str, Any] = vars(info) | {"options": map(_option_message, info.options)}
    return pb.Miner(**fields)


def _option_message(option: Option) -> pb.MinerOption:
    return pb.MinerOption(
        name=option.name,
        type=type(option.default).__name__,
        default_value=str(option.default).lower()
        if isinstance(option.default, bool)
        else str(option.default),
        help=option.help,
        minimum=option.minimum,
        maximum=option.maximum,
    )
