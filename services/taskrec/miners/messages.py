"""Miners and their results as the messages of `mining.proto`, for the service and for `--json`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from taskrec.errors import InvalidArgumentError, ResourceExhaustedError
from taskrec.miners.constraints import NAMING, TIMED
from taskrec.miners.inputs import NamedSequences, number_sequences
from taskrec.miners.library import mine
from taskrec.miners.naming import named_tuples
from taskrec.miners.patterns import Patterns
from taskrec.miners.registry import MinerInfo, OnLoad, load_registry
from taskrec.miners.rules import Rules, check_thresholds
from taskrec.miners.tables import table_sequences
from taskrec.plugin import SAME_STEP, Constraints, Option, PatternBatch, Sequences
from taskrec.v1 import answers_pb2
from taskrec.v1 import mining_pb2 as pb

MOST_PATTERNS = 500_000
MOST_BYTES = 60 << 20
"""A response must fit in one message."""
_LEVELS = {answers_pb2.LEVEL_DEMAND: "demand", answers_pb2.LEVEL_SITE: "site", answers_pb2.LEVEL_LINK: "link"}


def _limits(message: pb.Constraints) -> dict[str, Any]:
    """The fields that are set, but for the items. In a message, zero means unset."""
    return {field.name: value for field, value in message.ListFields() if field.name not in NAMING}


def can_be_met(message: pb.Constraints, names: Sequence[str]) -> bool:
    """Whether a pattern of these items could have those that the constraints ask for."""
    ends = (message.starts_with, message.ends_with)
    return {*message.must_hold} <= {*names} and all(not one or {*one} & {*names} for one in ends)


def constraints_of(message: pb.Constraints, min_support: int, names: Sequence[str]) -> Constraints:
    """Item `i` is `names[i]`, and `can_be_met` holds."""
    wanted = {field: set(getattr(message, field)) for field in NAMING}
    ids: dict[str, Any] = {
        field: tuple(item for item, name in enumerate(names) if name in wanted[field]) for field in NAMING
    }
    return Constraints(min_support, **_limits(message) | ids)


def check_request(request: pb.MineSequencesRequest) -> str:
    """What can be checked before any data is read. Returns the level's name, if the request has one."""
    inputs = ("sequences", "itemset_sequences", "table", "level")
    if len(given := [field.name for field, _ in request.ListFields() if field.name in inputs]) > 1:
        raise InvalidArgumentError(given[1], f"cannot go with {given[0]}; give one of them")
    if request.level and request.level not in _LEVELS:
        raise InvalidArgumentError("level", "must be demand, site or link")
    for name in ("itemsets", "with_sequences"):
        if request.level and getattr(request, name):
            raise InvalidArgumentError(name, "cannot go with level")
    if request.max_patterns > MOST_PATTERNS:
        raise InvalidArgumentError("max_patterns", f"must be at most {MOST_PATTERNS}")
    check_thresholds(request.rules.min_confidence, request.rules.min_lift)
    return _LEVELS.get(request.level, "")


def mine_sequences(
    request: pb.MineSequencesRequest, stored: NamedSequences | None = None
) -> pb.MineSequencesResponse:
    """Of a checked request. `stored` has the dataset's sessions, if it names a level."""
    wanted = request.constraints
    settings: dict[str, Any] = _limits(wanted) | {field: list(getattr(wanted, field)) for field in NAMING}
    settings |= {field.name: value for field, value in request.ListFields() if field.name in TIMED}
    patterns = mine(
        stored or _source_of(request),
        request.min_support or None,
        miner=request.miner or "auto",
        notable=request.notable,
        max_patterns=request.max_patterns or MOST_PATTERNS,
        options=dict(request.miner_options),
        **settings,
    )
    found = (
        patterns.rules(request.rules.min_confidence, request.rules.min_lift)
        if request.HasField("rules")
        else patterns
    )
    if _response_bytes(found, request.with_sequences) > MOST_BYTES:
        problem = f"the patterns take more than {MOST_BYTES >> 20} MiB"
        raise ResourceExhaustedError(f"{problem}; raise min_support, or set max_length or top_k")
    response = response_of(found)
    if request.with_sequences:
        holders = replace(patterns, parts=[found.batch]).matrix().tocsc()
        for pattern, rows in zip(
            response.patterns, np.split(holders.indices, holders.indptr[1:-1]), strict=False
        ):
            pattern.sequences.extend(rows.tolist())
    return response


def _source_of(request: pb.MineSequencesRequest) -> NamedSequences:
    if request.HasField("table"):
        return _table_source(request.table, request.itemsets)
    if request.itemset_sequences:
        return number_sequences([list(step.items) for step in row.steps] for row in request.itemset_sequences)
    return number_sequences((row.items for row in request.sequences), request.itemsets)


def _table_source(table: pb.EventTable, itemsets: bool) -> NamedSequences:
    import polars as pl

    columns = [
        pl.Series("sequence", table.sequences[:], pl.String),
        pl.Series("item", table.items[:], pl.String),
    ]
    columns += [pl.Series("time", table.times[:])] if table.times else []
    if len(set(map(len, columns))) > 1:
        raise InvalidArgumentError("table", "its columns differ in length")
    found = table_sequences(
        pl.DataFrame(columns), "sequence", "item", "time" if table.times else None, itemsets
    )
    if found.skipped:
        raise InvalidArgumentError("table", f"{found.skipped:,} of its rows have an empty cell")
    return found


def _response_bytes(found: Patterns | Rules, with_sequences: bool) -> int:
    """Each item and each pattern takes a few bytes besides its content."""
    batch, source = found.batch, found.source
    widths = np.array([len(str(name).encode()) + 5 for name in source.names], np.int64)
    items = np.bincount(batch.items & ~SAME_STEP, minlength=len(widths)) @ widths * (1 + source.itemsets)
    return int(
        items + (10 if found.lifts is None else 28) * len(batch) + 4 * with_sequences * batch.supports.sum()
    )


def response_of(found: Patterns | Rules) -> pb.MineSequencesResponse:
    response = pb.MineSequencesResponse(min_support=found.support, total=found.source.sequences.weights.sum())
    measures = {name: values.tolist() for name, values in found.measures().items()}
    steps: Any
    for row, steps in enumerate(named_tuples(found.batch, found.source)):
        pattern = response.patterns.add(**{name: values[row] for name, values in measures.items()})
        pattern.items.extend(map(str, chain.from_iterable(steps) if found.source.itemsets else steps))
        if found.source.itemsets:
            pattern.steps.extend(pb.Itemset(items=map(str, step)) for step in steps)
    return response


def listing_of(response: pb.MineSequencesResponse, request: pb.MineSequencesRequest) -> Patterns | Rules:
    """The inverse of `response_of`, for showing: of the sequences, only their number is known."""
    found = response.patterns
    named = number_sequences([list(step.items) for step in one.steps] or one.items for one in found)
    supports, confidences, lifts = (
        np.array([getattr(one, name) for one in found], kind)
        for name, kind in (("support", np.int64), ("confidence", float), ("lift", float))
    )
    batch = PatternBatch(named.sequences.offsets, named.sequences.items, supports)
    source = replace(named, sequences=Sequences.from_lists([[]], [response.total]))
    if request.HasField("rules"):
        return Rules(batch, source, response.min_support, confidences, lifts)
    return Patterns(
        [batch], source, Constraints(response.min_support), lifts=lifts if request.notable else None
    )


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
