"""Gives each item's reasons, from the counts that scored it. The only pages named are the session's own."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from taskrec.arrays import Array, Ids, rows_of
from taskrec.model.trail import Trail
from taskrec.pairs import Neighbours
from taskrec.ranking import Ranking
from taskrec.sessions import NONE
from taskrec.strategies.lists import summed_neighbours
from taskrec.v1 import answers_pb2 as pb

TASKS_SHOWN = 3

Items = Sequence[pb.ScoredDemand | pb.ScoredSite | pb.ScoredLink]


class Explainer:
    def __init__(self, trail: Trail, strategy: pb.Strategy.ValueType) -> None:
        self.trail, self.model, self.strategy = trail, trail.model, strategy

    def add_demand_reasons(self, items: Items) -> None:
        """What speaks for each item's demand: tasks and the context, where the strategy uses them."""
        model = self.model
        context = model.context(model.context_model.current_context(self.trail.actions))
        for item in items:
            item.reasons.popular = self.strategy == pb.STRATEGY_POPULAR or not item.score
            if self.strategy in (pb.STRATEGY_RANKED, pb.STRATEGY_TASKS):
                tasks, demands = self._leading_tasks
                matching = dict.fromkeys(tasks[demands == model.demand_ids[item.demand]][:100].tolist())
                item.reasons.tasks.extend(map(model.task, list(matching)[:TASKS_SHOWN]))
            if context and self.strategy in (pb.STRATEGY_RANKED, pb.STRATEGY_CONTEXTS):
                item.reasons.context.CopyFrom(context)

    def add_ranker_reasons(self, items: Items, ids: Ids, ranking: Ranking, session: Ids) -> None:
        assert ranking.origins is not None
        assert ranking.from_history is not None
        for item, wanted in zip(items, ids, strict=True):
            for row in np.flatnonzero(ranking.items == wanted):
                item.reasons.own_history = bool(ranking.from_history[row])
                if ranking.origins[row] != NONE:
                    item.reasons.led_by = self._page(np.flatnonzero(session == ranking.origins[row])[-1])

    def add_pair_reasons(
        self, items: Items, targets: Ids, session: Ids, neighbours: Neighbours, positions: Array
    ) -> None:
        """Names the page whose term is the largest in each target's sum, and the latest on a tie."""
        heaviest = np.zeros(len(targets))
        for position in positions:
            found = summed_neighbours(neighbours, session[position : position + 1], 1)
            weights = (targets[:, None] == found.ids) @ found.scores
            for row in np.flatnonzero((weights >= heaviest) & (weights > 0)).tolist():
                items[row].reasons.led_by, heaviest[row] = self._page(position), weights[row]

    @cached_property
    def _leading_tasks(self) -> tuple[Array, Ids]:
        """Each step that follows a demand of the session in a task, with that task. Heaviest task first."""
        tasks = self.model.tasks
        owners, is_met = rows_of(tasks.offsets), np.isin(tasks.items, self.trail.clear_demands)
        met_before: Array = np.cumsum(is_met) - is_met
        steps = np.flatnonzero(met_before > met_before[tasks.offsets[owners]])
        weights = np.diff(tasks.offsets) * tasks.supports
        steps = steps[np.argsort(-weights[owners[steps]], kind="stable")]
        return owners[steps], tasks.items[steps]

    def _page(self, position: int) -> str:
        page = self.trail.page(position)
        return page.url if page else ""
