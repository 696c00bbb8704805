"""Runs a miner, trusting nothing that a plugin returns."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

import numpy as np

from taskrec.data.arrays import Array
from taskrec.errors import InvalidArgumentError
from taskrec.miners.budget import Budget
from taskrec.miners.constraints import (
    MAX_PATTERNS,
    OPTIONAL,
    TIMED,
    check_constraints,
    check_count,
    in_force,
    left_to_host,
    without,
)
from taskrec.miners.faults import blaming, malformed
from taskrec.miners.filtering import filtered
from taskrec.miners.options import check_options
from taskrec.miners.ordering import closed_among, in_order, is_ascending
from taskrec.miners.recount import recount
from taskrec.plugin import (
    SAME_STEP,
    Clustering,
    Constraints,
    ContextMiner,
    Miner,
    PatternBatch,
    PatternMiner,
    Run,
    Sequences,
    steps_ascend,
)


def run_pattern_miner(
    miner: PatternMiner,
    sequences: Sequences,
    constraints: Constraints,
    run: Run,
    max_patterns: int = MAX_PATTERNS,
    *,
    recounts: bool = True,
) -> PatternBatch:
    """The patterns in dictionary order of their ids, so the same from every miner and thread count."""
    parts = mine_in_parts(miner, sequences, constraints, run, max_patterns, recounts=recounts)
    return parts[0] if len(parts) == 1 else PatternBatch.join(parts)


def mine_in_parts(
    miner: PatternMiner,
    sequences: Sequences,
    constraints: Constraints,
    run: Run,
    max_patterns: int,
    *,
    recounts: bool = True,
) -> list[PatternBatch]:
    """What `run_pattern_miner` gives, in one batch or several."""
    check_constraints(constraints, miner.name, miner.applies)
    check_count("max_patterns", max_patterns)
    if not miner.itemsets and sequences.has_itemsets:
        raise InvalidArgumentError(
            "miner", f"{miner.name!r} does not take itemsets, and a step holds several items"
        )
    if sequences.times is None and (timed := in_force(constraints) & set(TIMED)):
        raise InvalidArgumentError(min(timed), "needs times, and these sequences have none")
    if constraints.top_k and constraints.top_k > max_patterns:
        # Such a k can only cut a result that is already too large, and a miner would hold it all to find out.
        constraints = without(constraints, ["top_k"])
    left = left_to_host(constraints, miner.applies)
    told, filters = without(constraints, left), without(constraints, set(OPTIONAL) - left)
    run = replace(run, options=check_options(miner.options, run.options))
    # What the host goes on to drop is not the user's result, but must not go on for ever either.
    budget = Budget(max(max_patterns, MAX_PATTERNS) if left else max_patterns, told)
    needs_all = filters.closed or filters.maximal
    kept: list[PatternBatch] = []
    with closing(_batches(miner, sequences, told, run)) as batches:
        for batch in filter(len, batches):
            budget.spend(batch)
            kept.append(batch if needs_all else filtered(batch, filters))
            if filters.top_k and not needs_all and sum(map(len, kept)) > 2 * filters.top_k:
                kept = [PatternBatch.join(kept).best(filters.top_k)]
    # The threads of a depth-first miner yield sorted runs, which need only lining up.
    kept = sorted(filter(len, kept), key=lambda batch: batch.items[: batch.offsets[1]].tolist())
    if _is_built_in(miner) and not (constraints.top_k or left):
        return kept
    patterns = _sorted(miner, kept)
    if needs_all:
        patterns = filtered(closed_among(patterns, filters.maximal), filters)
    if constraints.top_k and len(patterns) > constraints.top_k:
        patterns = in_order(patterns.best(constraints.top_k))
    if left:
        Budget(max_patterns, constraints).spend(patterns)
    if recounts and len(patterns) and not _is_built_in(miner):
        recount(miner, sequences, patterns, constraints)
    return [patterns]


def run_context_miner(miner: ContextMiner, train: Sequences, validation: Sequences, run: Run) -> Clustering:
    run = replace(run, options=check_options(miner.options, run.options))
    with blaming(miner, run):
        clustering = miner.cluster(train, validation, run)
    if not isinstance(clustering, Clustering):
        raise malformed(miner, f"a {type(clustering).__name__} instead of a Clustering")
    contexts = checked_vector(miner, "contexts", clustering.contexts, np.integer)
    curve = checked_vector(miner, "curve", clustering.curve, np.floating)
    if len(contexts) != train.alphabet:
        raise malformed(miner, f"{len(contexts)} contexts for {train.alphabet} actions")
    if not is_within(contexts, 0, train.alphabet - 1):
        raise malformed(miner, f"a context outside 0 to {train.alphabet - 1}")
    if len(curve) > max(train.alphabet, 1) or not is_within(curve, 0, 1):
        raise malformed(miner, "the curve must hold at most one accuracy, from 0 to 1, for each action")
    return Clustering(contexts.astype(np.int32), curve.astype(np.float64))


def _is_built_in(miner: Miner) -> bool:
    """The tests hold these to brute force, so their users are spared the cost of checks."""
    return type(miner).__module__.startswith("taskrec_miners.")


def _batches(
    miner: PatternMiner, sequences: Sequences, told: Constraints, run: Run
) -> Generator[PatternBatch, None, None]:
    def output() -> Generator[object, None, None]:
        yield from miner.mine(sequences, told, run)

    total, has_itemsets, end = int(sequences.weights.sum()), sequences.has_itemsets, object()
    with closing(output()) as batches:
        while True:
            with blaming(miner, run):
                batch = next(batches, end)
            if batch is end:
                return
            if isinstance(batch, PatternBatch) and _is_built_in(miner):
                yield batch
                continue
            yield _checked(miner, batch, sequences.alphabet, told, total, has_itemsets)


def _checked(
    miner: Miner, batch: object, alphabet: int, told: Constraints, total: int, has_itemsets: bool
) -> PatternBatch:
    if not isinstance(batch, PatternBatch):
        raise malformed(miner, f"a {type(batch).__name__} instead of a PatternBatch")
    offsets = checked_vector(miner, "offsets", batch.offsets, np.integer).astype(np.int64, copy=False)
    items = checked_vector(miner, "items", batch.items, np.integer)
    supports = checked_vector(miner, "supports", batch.supports, np.integer)
    if len(offsets) != len(supports) + 1 or offsets[0] != 0 or offsets[-1] != len(items):
        raise malformed(miner, "offsets must run from 0 to the number of items, with one more than supports")
    if not is_within(np.diff(offsets), told.min_length, told.max_length or len(items)):
        raise malformed(miner, "a pattern is empty, or outside min_length and max_length")
    ids = items.astype(np.int64) & ~SAME_STEP if has_itemsets else items
    if not is_within(ids, 0, alphabet - 1):
        raise malformed(miner, f"an item outside 0 to {alphabet - 1}")
    if has_itemsets and not steps_ascend(offsets, items):
        raise malformed(miner, "a step whose first item has SAME_STEP, or whose ids do not ascend")
    if not is_within(supports, told.min_support, total):
        raise malformed(miner, f"a support outside {told.min_support} to {total}")
    return PatternBatch(offsets, items.astype(np.int32, copy=False), supports.astype(np.int64, copy=False))


def checked_vector(miner: Miner, name: str, array: object, kind: type) -> Array:
    if not isinstance(array, np.ndarray) or array.ndim != 1 or not np.issubdtype(array.dtype, kind):
        raise malformed(miner, f"{name} must be a one-dimensional {kind.__name__} array")
    return array


def is_within(values: Array, lowest: int, highest: int) -> bool:
    return not len(values) or bool(lowest <= values.min() and values.max() <= highest)


def _sorted(miner: Miner, batches: list[PatternBatch]) -> PatternBatch:
    """Empties `batches`."""
    patterns = PatternBatch.join(batches)
    batches.clear()
    if not is_ascending(patterns.offsets, patterns.items):
        patterns = in_order(patterns)
        if not is_ascending(patterns.offsets, patterns.items):
            raise malformed(miner, "the same pattern twice")
    return patterns
