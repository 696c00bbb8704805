"""Ranks the places and links that a session may go to next."""

import threading
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from taskrec.arrays import Array, Arrays, Bools, Floats, Ids, prefixed, under
from taskrec.contexts import ContextModel
from taskrec.ranking.counts import Counts
from taskrec.ranking.features import Feature
from taskrec.ranking.forest import Forest
from taskrec.ranking.pool import Pool
from taskrec.ranking.scoring import Scored, score_cases
from taskrec.sessions import NONE, Levels, Sessions

Level = Literal["places", "links"]
LEVELS: tuple[Level, ...] = ("places", "links")
_ALL_OPEN, _NOTHING = np.empty(0, np.uint8), np.empty(0, np.int32)


class Options(NamedTuple):
    """Filters apply before the candidates are cut."""

    openness: Array | None = None
    """A uint8 for each item: 0 never, 1 only if in this session or this user's history, 2 to anyone."""
    excluded: Ids | None = None
    explain: bool = False


class Ranking(NamedTuple):
    """At most `CANDIDATES` items, best first. What the probabilities leave of 1 is the chance of any other."""

    items: Ids
    probabilities: Floats
    own: Bools
    """Whether the item is in this session or in this user's history."""
    origins: Ids | None = None
    """With `explain`, the session's item that gave most to this one, or `NONE`."""
    from_history: Bools | None = None
    """With `explain`, whether the user's history gave to it."""


@dataclass(frozen=True)
class Expectation:
    """The demands that the contexts expect next. With one demand to choose from, it needs no model."""

    model: ContextModel | None
    action_demands: Floats

    @classmethod
    def of(cls, arrays: Arrays) -> "Expectation":
        model = under("model", arrays)
        return cls(ContextModel(model) if model else None, arrays["action_demands"])

    def arrays(self) -> Arrays:
        return {"action_demands": self.action_demands} | prefixed(
            "model", self.model.arrays() if self.model else {}
        )

    def after(self, sessions: Sessions) -> Floats:
        if self.model is None:
            return np.zeros((len(sessions), self.action_demands.shape[1]), np.float32)
        return self.model.next_actions(sessions.offsets, sessions.actions) @ self.action_demands


def score_sessions(
    counts: Counts,
    forest: Forest,
    expectation: Expectation,
    sessions: Sessions,
    openness: Array | None,
    excluded: Ids | None,
    pool: Pool,
    scored: Scored,
) -> None:
    items = sessions.places if counts.by_steps else sessions.links
    cases = (sessions.offsets, items, sessions.places, sessions.users, expectation.after(sessions))
    openness, excluded = (
        _ALL_OPEN if openness is None else openness,
        _NOTHING if excluded is None else excluded,
    )
    score_cases(counts, forest, cases, openness, excluded, pool, scored)


class _Memory(threading.local):
    def __init__(self) -> None:
        self.pool, self.scored = Pool.empty(), Scored.empty(1)


_memory = _Memory()


class _Level:
    def __init__(self, arrays: Arrays) -> None:
        counts = under("counts", arrays)
        self.counts = Counts(bool(counts.pop("by_steps")[0]), **counts)
        self.forest = Forest(**under("forest", arrays))
        self.covered = float(arrays["covered"][0])
        self.gains = arrays["gains"]


class Ranker:
    """Reads what `train_ranker` made. Threads may share it."""

    def __init__(self, arrays: Arrays, levels: Levels) -> None:
        self._levels = {level: _Level(under(level, arrays)) for level in LEVELS}
        self._expectation = Expectation.of(under("contexts", arrays))
        self._place_demands = levels.place_demands
        self._other_demands = arrays["places.other_demands"]

    def places(self, session: Sessions, options: Options) -> Ranking:
        """The next step of one session."""
        return self._rank(self._levels["places"], session, options)

    def links(self, session: Sessions, options: Options) -> Ranking:
        """The next visit of one session."""
        return self._rank(self._levels["links"], session, options)

    def demands(self, places: Ranking) -> Floats:
        """The probability of each demand, from an unfiltered ranking of places. Only clear ones have any."""
        others = self._other_demands
        ranked = np.bincount(self._place_demands[places.items], places.probabilities, len(others))
        return np.asarray(ranked + max(1 - ranked.sum(), 0) * others, np.float32)

    def history(self, user: int, level: Level) -> Ids:
        """The distinct items of the user's latest visits, in order of id."""
        counts = self._levels[level].counts
        row = np.searchsorted(counts.users, np.uint64(user))
        if row == len(counts.users) or counts.users[row] != np.uint64(user):
            return _NOTHING
        items = counts.histories[slice(*counts.user_spans[row])]
        return np.unique(items[items > NONE])

    def gains(self, level: Level) -> dict[str, float]:
        """Each source's share of what the trees gained. Empty where the log was too small for trees."""
        gains = self._levels[level].gains
        shares: dict[str, float] = {}
        for feature in Feature if gains.any() else ():
            source = feature.name.partition("_")[0].lower()
            shares[source] = shares.get(source, 0) + float(gains[feature] / gains.sum())
        return shares

    def _rank(self, level: _Level, session: Sessions, options: Options) -> Ranking:
        scored, filters = _memory.scored, (options.openness, options.excluded)
        score_sessions(level.counts, level.forest, self._expectation, session, *filters, _memory.pool, scored)
        weights = np.exp(scored.scores[0])
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        probabilities = weights[order] * (level.covered / (weights.sum() or 1))
        features = scored.features[0]
        from_history = features[Feature.USER_VISITS][order] > 0
        own = from_history | (features[Feature.SESSION_VISITS][order] > 0)
        reasons = (scored.origins[0][order], from_history) if options.explain else ()
        return Ranking(scored.items[0][order], probabilities, own, *reasons)
