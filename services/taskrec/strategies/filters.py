"""Turns a request's filter and the dataset's block list into what they leave open in a model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from taskrec.arrays import Array, Bools
from taskrec.demands import PatternSet, normalise_demand
from taskrec.errors import InvalidArgumentError
from taskrec.links.columns import link_keys
from taskrec.model.model import Model
from taskrec.v1.answers_pb2 import Filter

MAX_ENTRIES = 1000
CACHED_BYTES = 64 << 20
CACHED_FILTERS = 256


class Opening(NamedTuple):
    """The openness of each place and link, and whether it is narrower than the model's own."""

    places: Array
    links: Array
    is_narrowed: bool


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
            found = _narrowed(model, opening(model, Filter(), blocked), wanted)
        else:
            found = Opening(model.places.openness, model.links.openness, is_narrowed=False)
            found = _keeping(model, found, ~_covered(model, blocked)) if blocked else found
        model.filtered[key] = found
    return found


def _narrowed(model: Model, base: Opening, wanted: Filter) -> Opening:
    if wanted.max_links_per_site < 0:
        raise InvalidArgumentError("filter.max_links_per_site", "cannot be negative")
    kept = np.append(open_demands(model, wanted), False)[model.links.demands]
    for field in ("only_sites", "without_sites", "only_prefixes", "without_prefixes"):
        if patterns := _entries(wanted, field):
            try:
                covered = _covered(model, PatternSet(patterns))
            except InvalidArgumentError as error:
                raise InvalidArgumentError(f"filter.{field}", error.problem) from None
            kept &= covered if field.startswith("only") else ~covered
    return _keeping(model, base, kept)


def _keeping(model: Model, base: Opening, links: Bools) -> Opening:
    """A place stays open as long as one of its links is kept."""
    places = np.zeros(len(base.places), np.bool_)
    places[model.levels.link_places[links]] = True
    return Opening(base.places * places, base.links * links, is_narrowed=True)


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
