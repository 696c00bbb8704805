"""One level of a ranker: its sources' tables and its weights, ready to be called."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from taskrec.data.arrays import Array, Arrays, Floats, Ids, prefixed, under
from taskrec.data.kernels import without_dispatch
from taskrec.data.sessions import ANYONE, Sessions
from taskrec.errors import FailedPreconditionError
from taskrec.model.ranking.dispatch import TABLES, position_of
from taskrec.model.ranking.features import all_names, source_of
from taskrec.model.ranking.hierarchy import Hierarchy
from taskrec.model.ranking.live_counts import NEW_EVENTS, LiveCounts
from taskrec.model.ranking.live_history import with_live_histories
from taskrec.model.ranking.pool import SLOTS, Pool
from taskrec.model.ranking.query import Cases, Selection
from taskrec.model.ranking.scoring import Scored, score_cases
from taskrec.model.ranking.source import TrainingData
from taskrec.model.ranking.sources import SOURCES, live, popularity, user
from taskrec.model.ranking.weights import Weights

NO_IDS = np.empty(0, np.int32)
_ALL_OPEN = np.empty(0, np.uint8)
_POPULARITY, _HISTORIES, _LIVE = (position_of(module.SOURCE.empty) for module in (popularity, user, live))

Tables = dict[str, tuple[Any, ...]]
"""By the name of the source that they were fitted for."""


class Options(NamedTuple):
    """Filters apply before the candidates are cut."""

    visibility: Array = _ALL_OPEN
    """A uint8 for each item: `NEVER`, `OWN` or `ANYONE`. Items past its end are open to anyone."""
    popular: Ids | None = None
    """`Scorer.popular(visibility)`, which a caller keeps so that no request scans the items."""
    excluded: Ids = NO_IDS
    given: Ids = NO_IDS
    """The caller's own candidates, if any. There are then no others."""
    wanted: int = 1
    """At least so many candidates are scored, where there are so many."""
    targets: Ids = NO_IDS
    rivals: float = 0.0
    """These two are as in `Selection`."""

    def selection(self, popular: Ids) -> Selection:
        return Selection(self.visibility, self.excluded, popular, self.given, self.targets, self.rivals)


def fit_tables(data: TrainingData) -> Tables:
    fitters = {source.name: data.mined.fitters.get(source.name, source.fit) for source in SOURCES}
    fitted = {name: fit(data) for name, fit in fitters.items() if fit}
    return {name: tables for name, tables in fitted.items() if tables is not None}


def usable_features(tables: Iterable[str]) -> list[str]:
    """The features of a ranker that has tables for these sources."""
    lacking = {source.name for source in SOURCES if source.is_optional} - set(tables)
    return [name for name in all_names() if source_of(name) not in lacking]


def stored_tables(tables: Tables) -> Arrays:
    return {key: array for name, one in tables.items() for key, array in prefixed(name, _fields(one)).items()}


def read_tables(arrays: Arrays) -> Tables:
    """The inverse of `stored_tables`. The kernels check no bounds, so this checks each type and width."""
    tables: Tables = {}
    for source in SOURCES:
        empty, stored = _fields(source.empty), under(source.name, arrays)
        if stored or (source.fit and not source.is_optional):
            if stored.keys() != empty.keys() or not all(_is_like(stored[key], empty[key]) for key in empty):
                raise FailedPreconditionError(
                    f"the model's source {source.name!r} has other tables: train again"
                )
            tables[source.name] = type(source.empty)(**stored)
    return tables


def _fields(tables: tuple[Any, ...]) -> Arrays:
    return dict(zip(getattr(tables, "_fields", ()), tables, strict=True))


def _is_like(array: Array, empty: Array) -> bool:
    """A width of 0 in the empty array stands for any."""
    widths = zip(array.shape[1:], empty.shape[1:], strict=False)
    return (array.dtype, array.ndim) == (empty.dtype, empty.ndim) and all(
        to in (0, width) for width, to in widths
    )


@dataclass(frozen=True)
class Scorer:
    tables: tuple[Any, ...]
    hierarchy: Hierarchy
    weights: Weights
    _direct: list[Callable[..., int]] = field(default_factory=list, init=False, compare=False)
    """The compiled pass, once numba has checked these tables and weights."""

    @classmethod
    def of(cls, tables: Tables, hierarchy: Hierarchy, weights: Weights) -> "Scorer":
        return cls(TABLES, hierarchy, weights).using(*tables.values())

    def using(self, *tables: tuple[Any, ...]) -> "Scorer":
        """The same, with these tables in place of those of their types."""
        by_type = {type(one): one for one in (*self.tables, *tables)}
        return replace(self, tables=tuple(by_type.values()))

    def tables_like(self, empty: tuple[Any, ...]) -> Any:
        return self.tables[position_of(empty)]

    @property
    def shares(self) -> Floats:
        shares: Floats = self.tables[_POPULARITY].shares
        return shares

    def popular(self, visibility: Array) -> Ids:
        """The most popular items that were seen in training and are open to anyone."""
        is_open = self.shares[:-1] > 0
        is_open[: len(visibility)] &= visibility[: len(is_open)] == ANYONE
        return is_open.nonzero()[0][:SLOTS].astype(np.int32)

    def cases(self, sessions: Sessions, expected_demands: Floats, new_demands: Ids = NO_IDS) -> Cases:
        histories: user.Histories = self.tables[_HISTORIES]
        items = sessions.places if self.hierarchy.by_steps else sessions.links
        events = (sessions.offsets, items, sessions.places, sessions.actions)
        spans = user.find_spans(histories.users, histories.spans, sessions.users)
        cases = Cases(*events, sessions.users, histories.items, spans, expected_demands, new_demands)
        counts: LiveCounts = self.tables[_LIVE]
        return (
            with_live_histories(cases, counts, self.hierarchy.by_steps)
            if counts.sizes.item(NEW_EVENTS)
            else cases
        )

    def score(
        self, cases: Cases, options: Options, pool: Pool, scored: Scored, hierarchy: Hierarchy | None = None
    ) -> None:
        popular = options.popular
        if popular is None:
            popular = self.popular(options.visibility) if len(options.visibility) else self._popular
        selection = options.selection(popular[: scored.items.shape[1] + len(options.excluded)])
        # Batches and a caller's own candidates are rare, and may be views, so numba checks those each time.
        is_usual = len(cases.users) == 1 and not len(options.given)
        run = self._direct[0] if self._direct and is_usual else score_cases
        run(
            self.tables,
            self.shares,
            hierarchy or self.hierarchy,
            self.weights,
            cases,
            selection,
            pool,
            scored,
        )
        if not self._direct:
            self._direct.append(without_dispatch(score_cases))

    @cached_property
    def _popular(self) -> Ids:
        return self.popular(_ALL_OPEN)
