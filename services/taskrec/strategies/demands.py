"""Ranks the demands that a session may have next."""

from collections.abc import Callable

import numpy as np

from taskrec.arrays import Array
from taskrec.model.trail import Trail
from taskrec.ranking import Options, Ranking
from taskrec.sessions import NONE
from taskrec.strategies.filters import open_demands
from taskrec.strategies.lists import summed_neighbours
from taskrec.strategies.options import length_of, strategy_of
from taskrec.strategies.reasons import Explainer
from taskrec.v1 import answers_pb2 as pb
from taskrec.v1.prediction_pb2 import PredictDemandsRequest, PredictDemandsResponse


def predict_demands(trail: Trail, request: PredictDemandsRequest) -> PredictDemandsResponse:
    strategy, names = strategy_of(request.strategy), trail.model.demands
    allowed = open_demands(trail.model, request.filter).nonzero()[0]
    if strategy == pb.STRATEGY_RANKED:
        ranked_places(trail, explain=request.explain)
    scores = _SCORERS[strategy](trail)
    best = allowed[(-scores[allowed]).argsort(kind="stable")[: length_of(request.k)]]
    response = PredictDemandsResponse()
    for demand, score in zip(best.tolist(), scores[best].tolist(), strict=True):
        response.demands.add(demand=names[demand], score=score)
    if request.explain:
        _explain(trail, strategy, response, best)
    if not response.demands:
        note_fallback(response.fallback, pb.FALLBACK_CAUSE_NO_CANDIDATES, "demands")
    elif not response.demands[0].score or (strategy == pb.STRATEGY_RANKED and trail.is_stranger):
        note_fallback(response.fallback, pb.FALLBACK_CAUSE_NO_EVIDENCE, "demands")
    return response


def note_fallback(fallback: pb.Fallback, cause: pb.FallbackCause.ValueType, level: str) -> None:
    """Adds a sentence on one list. The first cause stays."""
    if cause == pb.FALLBACK_CAUSE_NO_EVIDENCE:
        sentence = f"The {level} are ranked by popularity: nothing in the session speaks for any."
    elif level == "demands":
        sentence = "There are no demands: the directory lists no site of the log, or the filter leaves none."
    else:
        sentence = f"There are no {level}: none is left after `exclude`, the filters and the visitor rule."
    fallback.cause = fallback.cause or cause
    fallback.message = f"{fallback.message} {sentence}".lstrip()


def ranked_places(trail: Trail, *, explain: bool = False) -> Ranking:
    if trail.place_ranking is None or (explain and trail.place_ranking.origins is None):
        options = Options(None, None, explain, trail.new_demands)
        trail.place_ranking = trail.model.ranker.places(trail.session, options)
    return trail.place_ranking


def _explain(
    trail: Trail, strategy: pb.Strategy.ValueType, response: PredictDemandsResponse, ids: Array
) -> None:
    explainer = Explainer(trail, strategy)
    explainer.add_demand_reasons(response.demands)
    if strategy == pb.STRATEGY_MARKOV:
        last = trail.is_clear.nonzero()[0][-1:]
        explainer.add_pair_reasons(response.demands, ids, trail.demands, trail.model.demand_successors, last)


def _by_ranker(trail: Trail) -> Array:
    return trail.model.ranker.demands(ranked_places(trail))


def _by_tasks(trail: Trail) -> Array:
    """Eq. 3. The rounding lets equal sums tie, in whatever order their terms came."""
    scores: Array = trail.model.task_matrix[trail.clear_demands].sum(axis=0).round(13)
    return scores


def _by_contexts(trail: Trail) -> Array:
    if (trail.actions == NONE).all():
        return np.zeros(len(trail.model.demands))
    scores: Array = trail.model.context_model.next_actions(trail.offsets, trail.actions)[0]
    return scores @ trail.model.action_demands


def _by_last_demand(trail: Trail) -> Array:
    successors, last = trail.model.demand_successors, trail.clear_demands[-1:]
    demands, shares = summed_neighbours(successors, last, 1 / max(successors.totals[last].sum(), 1))
    return np.bincount(demands, shares, len(trail.model.demands))


def _by_popularity(trail: Trail) -> Array:
    steps = trail.model.demand_steps * trail.model.levels.clear_demands
    shares: Array = steps / max(steps.sum(), 1)
    return shares


_SCORERS: dict[int, Callable[[Trail], Array]] = {
    pb.STRATEGY_RANKED: _by_ranker,
    pb.STRATEGY_TASKS: _by_tasks,
    pb.STRATEGY_CONTEXTS: _by_contexts,
    pb.STRATEGY_MARKOV: _by_last_demand,
    pb.STRATEGY_POPULAR: _by_popularity,
}
