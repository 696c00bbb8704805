"""Trains the ranker. It learns on sessions later than its tables, which are then fitted again on all."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from taskrec.data.arrays import Array, Arrays, Ids, Longs, prefixed
from taskrec.data.sessions import NONE, Levels, Sessions
from taskrec.model.ranking import LEVELS, Hierarchy, Level
from taskrec.model.ranking.features import source_of
from taskrec.model.ranking.pool import Pool
from taskrec.model.ranking.scorer import Scorer, Tables, fit_tables, stored_tables, usable_features
from taskrec.model.ranking.source import Mined, TrainingData
from taskrec.model.ranking.sources.contexts import ExpectedDemands
from taskrec.model.ranking.timeline import Past, Timeline, joined
from taskrec.model.ranking.weights import Weights, stored_weights
from taskrec.storage.executor import Executor, ThreadExecutor
from taskrec.storage.folder import Folder
from taskrec.storage.session_files import SessionFile
from taskrec.training.ranker.blending import fit_blend, target_features
from taskrec.training.ranker.cases import Sampler, rows_for
from taskrec.training.ranker.learning import learn
from taskrec.training.ranker.replay import Replay
from taskrec.training.ranker.rows import Rows

LONE_SHARE = 0.15
"""A widget often sends just one item and its action. In a log, a purchase seldom comes first."""
OF_LINKS = ("similar", "actions")
"""The sources that have nothing to say of places."""
MIN_CASES = 100
BATCH, LIVE_BATCH = 200, 64
BLEND_CASES = 4000
OVERLAPPED_EVENTS = 2_000_000
"""Up to here, memory has room for the frozen and the live weights to be learned side by side."""
AGEING, AGED = ("pairs", "walks", "neighbours", "group"), 0.3
"""Live counts hold these sources' latest evidence too, so beside them they start with less weight."""

Report = Callable[[float], None]
"""Takes the share of some work that is done."""
_Stretch = tuple[Replay, ExpectedDemands, Tables]
"""A fold's events and cases, and what is fitted on the sessions before it."""


class Plan(NamedTuple):
    """Cases come from folds of the log, the latest first, until there are enough."""

    fold_share: float
    fold_events: float
    """A fold is narrower where its share would be more events than this."""
    folds: int
    cases: int
    rows: int = 1_000_000
    rivals: tuple[int, int] = (12, 40)
    """A case gets as many rival candidates, within these bounds, as make so many `rows`."""
    least_events: int = 0
    """Folds are added until they span so many events, even if they then hold more than enough cases."""
    tree_rows: int = 1_000_000
    """Trees are the slower learner, and gain less from further rows."""

    def rivals_for(self, folds: Sequence["Fold"]) -> float:
        return float(np.clip(self.rows / (1 + sum(fold.cases for fold in folds)), *self.rivals))


FROZEN = Plan(0.1, np.inf, 8, 320_000)
LIVE = Plan(0.2, 1_000_000, 4, 90_000, 500_000, (7, 18), least_events=400_000, tree_rows=500_000)
"""Its folds are wider, since live counts matter most when the other tables have grown old, and since a
short stretch shows the rise and fall of few items."""


def train_ranker(
    partitions: Sequence[SessionFile],
    levels: Levels,
    mined: Mined,
    executor: Executor,
    work: Folder,
    progress: Callable[[str, float], None],
    *,
    live: bool = True,
) -> Arrays:
    """The arrays that `Ranker` takes. `progress` gets a stage and the share of all the work that is done."""
    timeline = Timeline.of(partitions, executor)
    arrays: Arrays = {}
    for done, level in enumerate(LEVELS):

        def report(share: float, level: str = level, done: int = done) -> None:
            progress(f"ranking {level}", (done + share) / len(LEVELS))

        fitters = {
            name: fit for name, fit in mined.fitters.items() if level == "links" or name not in OF_LINKS
        }
        log = Log(
            partitions, timeline, Hierarchy.of(levels, level), replace(mined, fitters=fitters), executor, work
        )
        with threadpool_limits(1, "blas"):
            arrays |= prefixed(level, _learn_weights(log, report, live=live))
        data = log.before(1)
        arrays |= prefixed(f"{level}.sources", stored_tables(fit_tables(data)))
        report(1)
    return arrays | prefixed("contexts", ExpectedDemands.fit(data).arrays())


class Fold(NamedTuple):
    sampler: Sampler
    cases: float
    rate: float


@dataclass(frozen=True)
class Log:
    partitions: Sequence[SessionFile]
    timeline: Timeline
    hierarchy: Hierarchy
    mined: Mined
    executor: Executor
    work: Folder

    def before(self, cut: float) -> TrainingData:
        past = Past(self.timeline, cut, self.hierarchy.by_steps)
        return TrainingData(self.partitions, past, self.hierarchy, self.mined, self.executor, self.work)

    def folds(self, plan: Plan, make_sampler: Callable[..., Sampler] = Sampler) -> list[Fold]:
        """The folds to learn from; none if there are too few cases, or nothing to choose between."""
        events, samplers, counts = self.timeline.events, list[Sampler](), list[float]()
        if np.count_nonzero(self.hierarchy.demands != NONE) < 2 or events < MIN_CASES:
            return []
        width = min(plan.fold_share, plan.fold_events / events)
        lone_share = LONE_SHARE if "actions" in self.mined.fitters else 0
        for back in range(plan.folds):
            if sum(counts) >= 0.9 * plan.cases and back * width * events >= plan.least_events:
                break
            end, cut = (round(1 - width * steps, 9) for steps in (back, back + 1))
            past = Past(self.timeline, cut, self.hierarchy.by_steps)
            samplers.append(make_sampler(past, end, self.hierarchy.clear_places, lone_share=lone_share))
            counts.append(sum(self.executor.map(samplers[-1].expected, self.partitions)))
        if sum(counts) < MIN_CASES:
            return []
        rate = min(plan.cases / sum(counts), 1)
        return [Fold(sampler, rate * count, rate) for sampler, count in zip(samplers, counts, strict=True)]


class Examples(NamedTuple):
    """The rows of a plan's cases, as the weights `start` describe them."""

    plan: Plan
    start: Arrays
    batches: list[Rows]
    missed: Longs
    """For each demand, the cases whose target was no candidate."""

    def learn(self, report: Report) -> Arrays:
        weights = learn(self.start, self.batches, int(self.missed.sum()), self.plan.tree_rows, report)
        return weights | {"missed": self.missed}


def part_of(report: Report, start: float, end: float) -> Report:
    return lambda share: report(start + (end - start) * share)


def _learn_weights(log: Log, report: Report, *, live: bool) -> Arrays:
    """The frozen weights are for when no event has come since the training."""

    def learn_frozen(report: Report) -> Arrays:
        start = stored_weights(usable_features(log.mined.fitters))
        examples = frozen_examples(log, start, log.folds(FROZEN), part_of(report, 0, 0.4))
        return prefixed("frozen", examples.learn(part_of(report, 0.4, 1)))

    def learn_live(stretches: Iterator[_Stretch], report: Report) -> Arrays:
        examples = _live_examples(log, folds, stretches, part_of(report, 0, 0.5))
        return prefixed("live", examples.learn(part_of(report, 0.5, 1)))

    if not live:
        return learn_frozen(part_of(report, 0, 0.9))
    folds = log.folds(LIVE)
    stretches = map(partial(_stretch, log), folds)
    if log.timeline.events > OVERLAPPED_EVENTS:
        return learn_frozen(part_of(report, 0, 0.45)) | learn_live(stretches, part_of(report, 0.45, 0.9))
    with ThreadPoolExecutor(1) as beside:
        # Fitting tables calls plugins, which must stay on this thread.
        weights = beside.submit(learn_live, iter(list(stretches)), lambda share: None)
        return learn_frozen(part_of(report, 0, 0.9)) | weights.result()


def frozen_examples(log: Log, start: Arrays, folds: Sequence[Fold], report: Report) -> Examples:
    """Each fold's cases get their features from the tables before that fold."""

    def batches(fold: Fold) -> Iterator[tuple[Rows, Ids]]:
        drawn = list(log.executor.map(partial(fold.sampler.draw, fold.rate), list(enumerate(log.partitions))))
        cases, targets = joined([cases for cases, _ in drawn]), np.concatenate([ids for _, ids in drawn])
        if len(cases):
            data = log.before(fold.sampler.past.cut)
            scorer, expected = (
                Scorer.of(fit_tables(data), log.hierarchy, Weights.of(start)),
                ExpectedDemands.fit(data),
            )
            yield from _describe(
                scorer, expected, cases, targets, FROZEN.rivals_for(folds), -(-len(cases) // BATCH)
            )

    return _collect(log, FROZEN, start, list(map(batches, folds)), report)


def _stretch(log: Log, fold: Fold) -> _Stretch:
    data = log.before(fold.sampler.past.cut)
    return Replay.of(data, fold.sampler, fold.rate), ExpectedDemands.fit(data), fit_tables(data)


def _live_examples(
    log: Log, folds: Sequence[Fold], stretches: Iterator[_Stretch], report: Report
) -> Examples:
    """With live counts. The first fold is played twice: for the blend, and for rows."""
    start = stored_weights(usable_features([*log.mined.fitters, "live"]))
    start["blend"] *= [AGED if source_of(name) in AGEING else 1 for name in start["features"].tolist()]
    level: Level = "places" if log.hierarchy.by_steps else "links"

    def batches(fold: Fold) -> Iterator[tuple[Rows, Ids]]:
        replay, expected, tables = next(stretches)
        scorer = Scorer.of(tables, log.hierarchy, Weights.of(start))
        if fold is folds[0] and len(replay.targets):
            pool, sample = Pool.empty(), replay.sample(BLEND_CASES)
            features = [
                target_features(
                    now := scorer.using(counts), now.cases(cases, expected.after(cases)), targets, pool
                )
                for counts, cases, targets in sample.play(level)
            ]
            start["blend"] = fit_blend(start["blend"], np.concatenate(features))
            scorer = replace(scorer, weights=Weights.of(start))
        for counts, cases, targets in replay.play(level):
            pieces = -(-len(cases) // LIVE_BATCH)
            yield from _describe(
                scorer.using(counts), expected, cases, targets, LIVE.rivals_for(folds), pieces
            )

    return _collect(log, LIVE, start, list(map(batches, folds)), report)


def _describe(
    scorer: Scorer, expected: ExpectedDemands, cases: Sessions, targets: Ids, rivals: float, pieces: int
) -> Iterator[tuple[Rows, Ids]]:
    def describe(rows: Array) -> tuple[Rows, Ids]:
        some = cases.take(rows)
        return rows_for(scorer, scorer.cases(some, expected.after(some)), targets[rows], rivals)

    batches = np.array_split(np.arange(len(cases)), pieces)
    # The sample is bounded and the tables are in this process, so this stays off the cluster.
    return ThreadExecutor().map(describe, batches) if pieces > 1 else map(describe, batches)


def _collect(
    log: Log, plan: Plan, start: Arrays, folds: list[Iterator[tuple[Rows, Ids]]], report: Report
) -> Examples:
    batches, missed = list[Rows](), np.zeros(len(log.mined.task_matrix), np.int64)
    for done, fold in enumerate(folds):
        report(done / len(folds))
        for rows, targets in fold:
            batches.append(rows)
            missed += np.bincount(log.hierarchy.demands[targets], minlength=len(missed))
    return Examples(plan, start, batches, missed)
