"""Turns a request's filter and the dataset's block list into what they leave open in a model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from taskrec.arrays import Array, Bools
from taskrec.demands import PatternSet, normalise_demand
from taskrec.errors import InvalidArgumentError
from taskrec.links import Link
from taskrec.links.columns import link_keys
from taskrec.model.model import Model
from taskrec.sessions import NONE
from taskrec.v1.answers_pb2 import Filter

MAX_ENTRIES = 1000
CACHED_BYTES = 64 << 20
CACHED_FILTERS = 256


class Opening(NamedTuple):
    """The openness of each place and link, and the rules that narrowed it, for pages that the model lacks."""

    places: Array
    links: Array
    demands: Bools
    rules: tuple[tuple[PatternSet, bool], ...] = ()
    """Patterns, and whether a page must be covered by them or must not."""

    def admits(self, page: Link | None, demand: int) -> bool:
        if page is None or demand == NONE or not self.demands[demand]:
            return False
        return all(patterns.covers_link(page.site, page.key) == wanted for patterns, wanted in self.rules)


def open_demands(model: Model, wanted: Filter) -> Bools:
    """For each demand, whether it may be predicted. A name that the model lacks matches nothing."""
    allowed = model.levels.clear_demands
    for field in ("only_demands", "without_demands"):
        if names := _entries(wanted, field):
            ids = (model.demand_ids.get(normalise_demand(name)) for name in names)
            named = np.isin(np.arange(len(allowed)), [one for one in ids if one is not None])
            allowed = allowed & (named if field == "only_demands" else ~named)
    return allowed


def opening(model: Model, wanted: Filter, blocked: PatternSet | None) -> Opening:
    key = (wanted.SerializeToString(), blocked)
    found: Opening | None = model.filtered.get(key)
    if found is None:
        if len(model.filtered) > min(CACHED_FILTERS, CACHED_BYTES // (len(model.link_urls) + 1)):
            model.filtered.clear()
        if key[0]:
            base = opening(model, Filter(), blocked)
            found = _narrowed(model, base, open_demands(model, wanted), tuple(_rules(wanted)))
        else:
            found = Opening(model.places.openness, model.links.openness, model.levels.clear_demands)
            found = _narrowed(model, found, found.demands, ((blocked, False),)) if blocked else found
        model.filtered[key] = found
    return found


def _rules(wanted: Filter) -> Iterator[tuple[PatternSet, bool]]:
    if wanted.max_links_per_site < 0:
        raise InvalidArgumentError("filter.max_links_per_site", "cannot be negative")
    for field in ("only_sites", "without_sites", "only_prefixes", "without_prefixes"):
        if patterns := _entries(wanted, field):
            try:
                yield PatternSet(patterns), field.startswith("only")
            except InvalidArgumentError as error:
                raise InvalidArgumentError(f"filter.{field}", error.problem) from None


def _narrowed(
    model: Model, base: Opening, demands: Bools, rules: tuple[tuple[PatternSet, bool], ...]
) -> Opening:
    """A place stays open as long as one of its links is kept."""
    links = np.append(demands, False)[model.links.demands]
    for patterns, wanted in rules:
        links &= _covered(model, patterns) == wanted
    places = np.zeros(len(base.places), np.bool_)
    places[model.levels.link_places[links]] = True
    return Opening(base.places * places, base.links * links, demands, base.rules + rules)


def _covered(model: Model, patterns: PatternSet) -> Bools:
    """Reads the URLs of only those sites that a pattern with a path names."""
    sites = model.site_names.column()
    hosts = pl.DataFrame({"site": sites, "key": sites})
    covered: Bools = patterns.covers(hosts).to_numpy()[model.links.sites]
    if parted := PatternSet(one.partition("/")[0] for one in patterns.patterns if "/" in one):
        links = np.flatnonzero(parted.covers(hosts).to_numpy()[model.links.sites] & ~covered)
        pages = pl.DataFrame({"site": sites[model.links.sites[links]], "url": model.link_urls.column(links)})
        covered[links] = patterns.covers(pages.with_columns(key=link_keys(pl.col("url")))).to_numpy()
    return covered


def _entries(wanted: Filter, field: str) -> Sequence[str]:
    entries: Sequence[str] = getattr(wanted, field)
    if len(entries) > MAX_ENTRIES:
        raise InvalidArgumentError(f"filter.{field}", f"may hold at most {MAX_ENTRIES:,} entries")
    return entries
