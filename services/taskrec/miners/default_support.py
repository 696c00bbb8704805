"""Chooses a support when the user gives none, since no fixed one suits all logs."""

from dataclasses import replace

from taskrec.miners.constraints import check_constraints, left_to_host, without
from taskrec.miners.registry import load_registry
from taskrec.miners.running import run_pattern_miner
from taskrec.plugin import Constraints, PatternBatch, PatternMiner, Run, Sequences

LOWEST_SUPPORT = 2
ENOUGH_TASKS = 5_000
MOST_TASKS = 20_000
MOST_LISTED = 200_000
"""A miner that cannot stop at the best k is never asked to list this many patterns."""


def default_tasks(
    miner: PatternMiner, sequences: Sequences, constraints: Constraints, run: Run
) -> tuple[int, PatternBatch]:
    """The largest support, never below 2, that yields 5,000 tasks, and the best 20,000 of them at most.

    `constraints.min_support` is ignored. The built-in miner finds the support with a top-k search, so
    `miner` runs once however slow it is. If the count of patterns leaps at that support and `miner` would
    have to list them all, the support is raised to just above the leap.
    """
    wanted = replace(
        constraints,
        min_support=LOWEST_SUPPORT,
        min_length=max(2, constraints.min_length),
        top_k=min(constraints.top_k or MOST_TASKS, MOST_TASKS),
    )
    check_constraints(wanted, miner.name, miner.applies)
    scout = load_registry().pattern_miner("auto")

    def kth_support(among: Constraints, k: int) -> int:
        best = run_pattern_miner(scout, sequences, replace(among, top_k=k), replace(run, options={}))
        return int(best.supports.min()) if len(best) == k else 0

    # Which patterns are maximal depends on the support, so they cannot choose it.
    support = max(LOWEST_SUPPORT, kth_support(without(wanted, ["maximal"]), ENOUGH_TASKS))
    left = left_to_host(wanted, miner.applies)
    if "top_k" in left:
        listed = without(replace(wanted, min_support=support), {*left, "maximal"})
        support = max(support, kth_support(listed, MOST_LISTED) + 1)
    return support, run_pattern_miner(miner, sequences, replace(wanted, min_support=support), run)
