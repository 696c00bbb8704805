"""A request's session in one model's terms."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from taskrec.arrays import Array, Ids
from taskrec.errors import InvalidArgumentError
from taskrec.links import BadUrl
from taskrec.model.model import RARE_ACTIONS, Model, Visit
from taskrec.ranking import Ranking
from taskrec.sessions import NONE, SERVED_EVENTS, Sessions, steps_of

MAX_EVENTS = 100_000
_NO_TIME = np.zeros(1, np.int64)


def check_session(urls: Sequence[str], actions: Sequence[str]) -> None:
    if max(len(urls), len(actions)) > MAX_EVENTS:
        raise InvalidArgumentError("urls", f"a session may have at most {MAX_EVENTS:,} events")
    if urls and actions and len(urls) != len(actions):
        counts = f"there are {len(actions)} for {len(urls)} URLs"
        raise InvalidArgumentError("actions", f'{counts}; give one for each URL, and "" where there is none')


class Visited(NamedTuple):
    links: Ids
    sites: Ids


class Trail:
    """The arrays hold the session's last `SERVED_EVENTS` events. `user` is a hash, or 0 for nobody."""

    def __init__(self, model: Model, urls: Sequence[str], actions: Sequence[str] = (), user: int = 0) -> None:
        check_session(urls, actions)
        self.model, self.user = model, user
        self._all_urls, self._all_actions = urls, actions
        self.urls = list(urls[-SERVED_EVENTS:]) or [""] * min(len(actions), SERVED_EVENTS)
        self.links, self.places, self.sites, self.demands = self._visits(self.urls)
        self.actions = self._actions(self.demands, actions[-SERVED_EVENTS:])
        self.offsets = np.array((0, len(self.urls)))
        users = np.array((user,), np.uint64)
        self.session = Sessions(self.offsets, self.links, self.places, self.actions, users, _NO_TIME)
        self.place_ranking: Ranking | None = None
        """Kept because demands and sites both come from it."""

    @cached_property
    def steps(self) -> Array:
        """The position of each step's first visit."""
        places = np.where(self.sites == NONE, NONE, self.sites.astype(np.int64) << 32 | self.demands + 1)
        return steps_of(self.offsets, places)[1]

    @cached_property
    def is_clear(self) -> Array:
        """For each event, whether its demand is clear."""
        return np.append(self.model.levels.clear_demands, False).take(self.demands)

    @cached_property
    def clear_demands(self) -> Ids:
        """The clear demand session."""
        return self.demands.take(self.steps[self.is_clear[self.steps]])

    @cached_property
    def current(self) -> Visit:
        """The visit of the last URL."""
        return self.model.visit(next(filter(None, reversed(self._all_urls)), ""))

    @cached_property
    def visited(self) -> Visited:
        """The links and the sites of the whole session."""
        if len(self._all_urls) <= SERVED_EVENTS:
            return Visited(self.links, self.sites)
        links, _, sites, _ = self._visits(list(set(self._all_urls)))
        return Visited(links, sites)

    def all_actions(self) -> Ids:
        """The actions of the whole session."""
        *_, demands = self._visits(self._all_urls or [""] * len(self._all_actions))
        return self._actions(demands, self._all_actions)

    def _visits(self, urls: Sequence[str]) -> Ids:
        try:
            visits = list(zip(*map(self.model.visit, urls), strict=True))
        except BadUrl:
            raise self._bad_url(set(urls)) from None
        return np.array(visits, np.int32).reshape(len(Visit._fields), -1)

    def _bad_url(self, suspects: set[str]) -> InvalidArgumentError:
        for position, url in enumerate(self._all_urls):
            try:
                self.model.visit(url if url in suspects else "")
            except BadUrl as error:
                return InvalidArgumentError(f"urls[{position}]", f"is not a web address ({error.reason})")
        raise AssertionError

    def _actions(self, demands: Ids, given: Sequence[str]) -> Ids:
        actions = self.model.demand_actions[demands]
        if any(given):
            ids = self.model.action_ids
            rare = ids.get(RARE_ACTIONS, NONE)
            named = [ids.get(name, rare) if name else own for name, own in zip(given, actions, strict=True)]
            return np.array(named, np.int32)
        return actions
