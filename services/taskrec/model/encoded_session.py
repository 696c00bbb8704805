"""A request's session in one model's ids."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, count, repeat
from typing import NamedTuple

import numpy as np

from taskrec.catalogue.catalogue import Catalogue
from taskrec.data.arrays import Array, Bools, Ids, look_up
from taskrec.data.sessions import NONE, SERVED_EVENTS, Sessions, steps_of
from taskrec.errors import InvalidArgumentError
from taskrec.links import BadUrl, Link, clean_url
from taskrec.model.listings import Listings
from taskrec.model.model import BAD_URL, RARE_ACTIONS, Model, Visit
from taskrec.model.ranking import Ranking
from taskrec.model.ranking.ranker import SessionRanker
from taskrec.v1.answers_pb2 import Session, SkippedUrl

MAX_EVENTS = 100_000
SHOWN_CHARACTERS = 200
_NO_TIME = np.zeros(1, np.int64)


def check_session(urls: Sequence[str], actions: Sequence[str], items: Sequence[str] = ()) -> None:
    if max(len(urls), len(actions), len(items)) > MAX_EVENTS:
        raise InvalidArgumentError("urls", f"a session may have at most {MAX_EVENTS:,} events")
    events, kind = (len(urls), "URL") if urls else (len(items), "item")
    for field, given in (("items", items), ("actions", actions)):
        if events and given and len(given) != events:
            counts = f"there are {len(given)} for {events} {kind}s"
            raise InvalidArgumentError(
                field, f'{counts}; give one for each {kind}, and "" where there is none'
            )


def urls_of(session: Session, catalogue: Catalogue) -> Sequence[str]:
    """The link of each event, whether it gives a URL or an item's id."""
    if not session.items:
        return session.urls
    check_session(session.urls, session.actions, session.items)
    return list(map(catalogue.url_of, session.items, session.urls or repeat("")))


class Visited(NamedTuple):
    links: Ids
    sites: Ids


class EncodedSession:
    """The arrays hold the session's last `SERVED_EVENTS` events. `user` is a hash, or 0 for nobody.

    People return to pages that the process has never seen, so those are numbered on from its `indexes`.
    """

    def __init__(
        self,
        model: Model,
        urls: Sequence[str],
        actions: Sequence[str] = (),
        user: int = 0,
        listings: Listings | None = None,
    ) -> None:
        check_session(urls, actions)
        self.model, self.user, self.listings = model, user, listings
        self.indexes, self.changes = (
            (listings or model.numbering).indexes,
            (listings or model.numbering).changes,
        )
        self._all_urls, self._all_actions = urls, actions
        self.urls = urls[-SERVED_EVENTS:] or [""] * min(len(actions), SERVED_EVENTS)
        visits = model.visits(self.urls)
        self.skipped: list[SkippedUrl] = []
        """The events that are left out, because their URLs are no web addresses."""
        self.new_links: list[int] = []
        self.new_places: list[int] = []
        """For each new link and each new place, a position where the session has it."""
        if visits and min(visits).link < NONE:
            self.skipped = [
                _skipped(url) for url, visit in zip(self.urls, visits, strict=True) if visit is BAD_URL
            ]
            visits = self._number_new([model.resolve(visit, self.indexes) for visit in visits])
        self.links, self.places, self.sites, self.demands = _columns(visits)
        self.current = next((visit for visit in reversed(visits) if visit.site != NONE), Visit())
        """The visit of the last URL."""
        self.actions = self._actions(self.demands, actions[-SERVED_EVENTS:])
        self.offsets = np.array((0, len(visits)))
        self.place_ranking: Ranking | None = None
        """Kept because demands and sites both come from it."""

    @cached_property
    def ranker(self) -> SessionRanker:
        users = np.array((self.user,), np.uint64)
        session = Sessions(self.offsets, self.links, self.places, self.actions, users, _NO_TIME)
        hierarchies = {level: index.hierarchy for level, index in self.indexes.items()}
        return self.model.ranker.session(session, self.demands[self.new_places], hierarchies)

    @cached_property
    def is_stranger(self) -> bool:
        """Whether the model knows nothing of the session or of its user."""
        is_known = max(self.sites.tolist() + self.actions.tolist(), default=NONE) > NONE
        return not is_known and not len(self.ranker.history("places"))

    @property
    def is_lost(self) -> bool:
        """Whether it has only unknown pages and no history, where their site tells nothing either."""
        if not self.new_links or len(self.model.site_names) > 1 + bool(self.listings):
            return False
        is_known = (self.links > NONE) & (self.links < len(self.indexes["links"].sites))
        return not is_known.any() and not len(self.ranker.history("links"))

    @cached_property
    def steps(self) -> Array:
        """The position of each step's first visit."""
        return steps_of(self.offsets, self.places)[1]

    @cached_property
    def is_clear(self) -> Array:
        """For each event, whether its demand may be predicted."""
        return look_up(np.append(self.model.levels.clear_demands, False), self.demands)

    @cached_property
    def clear_demands(self) -> Ids:
        """The demands of the steps, less those that are never predicted."""
        demands: Ids = self.demands[self.steps[self.is_clear[self.steps]]]
        return demands

    @cached_property
    def visited(self) -> Visited:
        """The links and the sites of the whole session, sorted."""
        if len(self._all_urls) <= SERVED_EVENTS:
            return Visited(np.sort(self.links), np.sort(self.sites))
        links, _, sites, _ = self._columns_of(list(set(self._all_urls[:-SERVED_EVENTS])))
        return Visited(np.sort(np.append(links, self.links)), np.sort(np.append(sites, self.sites)))

    def page(self, position: int) -> Link | None:
        """The cleaned URL of an event, unless no answer may hold it."""
        return None if self.sites[position] == NONE else self.model.showable(self.urls[position])

    def links_of(self, urls: Sequence[str]) -> Ids:
        """Each URL's link as this session numbers it, or `NONE`."""
        model = self.model
        links = [visit.link for visit in model.visits(urls)]
        if min(links, default=0) < NONE:
            new = [visit.link for visit in model.visits([self.urls[at] for at in self.new_links])]
            own = dict(zip(new, count(len(self.indexes["links"].sites))))
            for at, link in enumerate(links):
                if link < NONE:
                    links[at] = own.get(link) or max(model.resolve(Visit(link), self.indexes).link, NONE)
        return np.array(links, np.int32)

    def is_withdrawn(self, links: Ids) -> Bools:
        """Whether each link is an unavailable item's."""
        if not self.listings:
            return np.zeros(len(links), np.bool_)
        rows = np.where(links == NONE, NONE, self.listings.rows_of(links))
        return np.asarray((rows != NONE) & ~self.listings.catalogue.available.array[rows])

    def all_actions(self) -> Ids:
        """The actions of the whole session."""
        *_, demands = self._columns_of(self._all_urls or [""] * len(self._all_actions))
        return self._actions(demands, self._all_actions)

    def _columns_of(self, urls: Sequence[str]) -> Ids:
        visits = (self.model.resolve(visit, self.indexes) for visit in self.model.visits(urls))
        return _columns([visit._replace(link=NONE) if visit.link < NONE else visit for visit in visits])

    def _number_new(self, visits: list[Visit]) -> list[Visit]:
        links = {visit.link: at for at, visit in enumerate(visits) if visit.link < NONE}
        places = {visit[2:]: at for at, visit in enumerate(visits) if visit.link < NONE == visit.place}
        self.new_links, self.new_places = list(links.values()), list(places.values())
        link_ids = dict(zip(links, count(len(self.indexes["links"].sites))))
        place_ids = dict(zip(places, count(len(self.indexes["places"].sites))))
        return [
            Visit(link_ids.get(link, link), place_ids.get((site, demand), place), site, demand)
            for link, place, site, demand in visits
        ]

    def _actions(self, demands: Ids, given: Sequence[str]) -> Ids:
        actions = look_up(self.model.demand_actions, demands)
        if any(given):
            ids = self.model.action_ids
            rare = ids.get(RARE_ACTIONS, NONE)
            named = [ids.get(name, rare) if name else own for name, own in zip(given, actions, strict=True)]
            return np.array(named, np.int32)
        return actions


def _columns(visits: list[Visit]) -> Ids:
    """[fields of `Visit`, visits]"""
    return np.fromiter(chain.from_iterable(visits), np.int32).reshape(-1, len(Visit._fields)).T.copy()


def _skipped(url: str) -> SkippedUrl:
    try:
        clean_url(url)
    except BadUrl as error:
        return SkippedUrl(url=url[:SHOWN_CHARACTERS], reason=error.reason)
    raise AssertionError
