"""`taskrec.mine`: frequent sequences without a server."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from itertools import chain, count
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taskrec.errors import InvalidArgumentError
from taskrec.miners.constraints import (
    DISTANCES,
    MAX_PATTERNS,
    OPTIONAL,
    check_constraints,
    check_count,
    in_force,
    resolve_support,
)
from taskrec.miners.filtering import passing
from taskrec.miners.inputs import NamedSequences
from taskrec.miners.patterns import Patterns
from taskrec.miners.registry import load_registry
from taskrec.miners.running import mine_in_parts
from taskrec.miners.sources import sequences_of
from taskrec.miners.times import Clock, Interval
from taskrec.plugin import Constraints, OptionValue, PatternMiner, Run
from taskrec.resources import thread_count

MOST_THREADS = 256


def mine(
    sequences: Any,
    min_support: int | float | str | None = None,
    *,
    sequence: Hashable = None,
    item: Hashable = None,
    time: Any = None,
    itemsets: bool = False,
    miner: str | PatternMiner = "auto",
    min_length: int = 1,
    max_length: int | None = None,
    max_gap: int | None = None,
    top_k: int | None = None,
    closed: bool = False,
    maximal: bool = False,
    must_hold: Iterable[Hashable] = (),
    must_not_hold: Iterable[Hashable] = (),
    starts_with: Iterable[Hashable] = (),
    ends_with: Iterable[Hashable] = (),
    distinct: bool = False,
    min_interval: Interval | None = None,
    max_interval: Interval | None = None,
    max_duration: Interval | None = None,
    notable: bool = False,
    max_patterns: int = MAX_PATTERNS,
    options: Mapping[str, OptionValue] | None = None,
    threads: int | None = None,
    cancel: NDArray[np.uint8] | None = None,
) -> Patterns:
    """Finds the subsequences, gaps allowed, that at least `min_support` sequences hold.

    Args:
        sequences: Lists of items or of sets of items; a Polars, pandas or Arrow table with a row for each
            event; or the path of a file in plain text or SPMF's format.
        min_support: An integer is a count. A float or `"7%"` is a share, rounded up. It is required unless
            `top_k` or `notable` is given.
        sequence: The table's column that says which sequence a row belongs to.
        item: The table's column of items.
        time: The table's column of times; without it, rows are taken in order. For lists, a list of times for
            each sequence.
        itemsets: In a table, rows with equal times form one step. In lists, a tuple is a step, as a set is.
        miner: The name of an installed pattern miner, or a miner itself.
        min_length: The fewest items in a pattern.
        max_length: The most items in a pattern.
        max_gap: The most steps from one neighbour to the next; 1 means adjacent.
        top_k: Keep the k highest supports. Ties go to shorter patterns, then to the earlier in the result.
        closed: Keep a pattern only if no longer one that holds it has the same support.
        maximal: Keep a pattern only if no longer one that holds it is frequent.
        must_hold: Items that a pattern must hold, all of them.
        must_not_hold: Items that a pattern must not hold.
        starts_with: Items of which the first step must hold one.
        ends_with: Items of which the last step must hold one.
        distinct: Keep a pattern only if no item occurs in it twice.
        min_interval: The least time between neighbouring steps. With dates, a number is seconds.
        max_interval: The most time between neighbouring steps.
        max_duration: The most time from the first step to the last.
        notable: Keep only patterns whose every step is more than chance, best first.
        max_patterns: A run that would pass this many patterns stops with an error.
        options: Values for the miner's own options.
        threads: Every core by default.
        cancel: An array of one byte. Set it from another thread to stop the run.
    """
    chosen = miner if isinstance(miner, PatternMiner) else load_registry().pattern_miner(miner)
    if threads is None:
        threads = thread_count()
    check_count("threads", threads)
    run = Run(options or {}, min(threads, MOST_THREADS), np.zeros(1, np.uint8) if cancel is None else cancel)
    if min_support is None and top_k is None and not notable:
        raise InvalidArgumentError("min_support", "is required unless top_k or notable is given")
    source = sequences_of(sequences, sequence=sequence, item=item, time=time, itemsets=itemsets)
    named = {
        "must_hold": must_hold,
        "must_not_hold": must_not_hold,
        "starts_with": starts_with,
        "ends_with": ends_with,
    }
    source, ids = _with_ids(source, named, as_text=isinstance(sequences, str | PathLike))
    # Without times, any bound is refused later, by name.
    clock = source.clock or Clock(1, has_dates=True)
    timed = {"min_interval": min_interval, "max_interval": max_interval, "max_duration": max_duration}
    bounds: dict[str, Any] = {
        name: clock.bound(name, given) for name, given in timed.items() if given is not None
    }
    constraints = Constraints(
        resolve_support(1 if min_support is None else min_support, int(source.sequences.weights.sum())),
        min_length,
        max_length,
        max_gap,
        top_k,
        bool(closed),
        bool(maximal),
        distinct=bool(distinct),
        **ids,
        **bounds,
    )
    if notable:
        return _notable(chosen, source, constraints, run)
    parts = mine_in_parts(chosen, source.sequences, constraints, run, max_patterns)
    return Patterns(parts, source, constraints, run.threads)


def _with_ids(
    source: NamedSequences, named: dict[str, Iterable[Hashable]], as_text: bool
) -> tuple[NamedSequences, dict[str, Any]]:
    """The ids of the items that constraints name. One that the data lacks gets an id too."""
    lists = {
        name: [str(item) if as_text else item for item in _listed(items)] for name, items in named.items()
    }
    if not any(lists.values()):
        return source, {}
    ids = dict(zip(dict.fromkeys(chain(source.names, *lists.values())), count()))
    source = replace(source, sequences=replace(source.sequences, alphabet=len(ids)))
    return source, {name: tuple(sorted({ids[item] for item in items})) for name, items in lists.items()}


def _notable(miner: PatternMiner, source: NamedSequences, constraints: Constraints, run: Run) -> Patterns:
    """The constraints only choose among the notable patterns."""
    from taskrec.miners.notable import find_notable
    from taskrec.miners.notable.counting import MAX_GAP
    from taskrec.miners.notable.judging import MIN_SUPPORT

    for name in sorted(in_force(constraints) & {"closed", "maximal", *DISTANCES}):
        reason = f"it allows a gap of {MAX_GAP} steps, and drops near copies by itself"
        raise InvalidArgumentError("notable", f"cannot be combined with {name}: {reason}")
    if source.sequences.has_itemsets:
        raise InvalidArgumentError("notable", "does not take itemsets, and a step holds several items")
    check_constraints(constraints, miner.name, OPTIONAL)
    found = find_notable(miner, source.sequences, run=run)
    counted = Constraints(max(constraints.min_support, MIN_SUPPORT), max_gap=MAX_GAP)
    patterns = Patterns([found.batch()], source, counted, run.threads, found.lifts)
    return patterns[passing(patterns.batch, constraints)][: constraints.top_k]


def _listed(items: Iterable[Hashable]) -> list[Hashable]:
    """A lone string or number is one item."""
    return [items] if isinstance(items, str) or not isinstance(items, Iterable) else list(items)
