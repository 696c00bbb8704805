"""Ranks the demands that a session may have next."""

import numpy as np

from taskrec.model.encoded_session import EncodedSession
from taskrec.strategies.filters import open_demands
from taskrec.strategies.options import length_of
from taskrec.strategies.registry import find_strategy
from taskrec.v1 import answers_pb2 as pb
from taskrec.v1.prediction_pb2 import PredictDemandsResponse


def predict_demands(encoded: EncodedSession, options: pb.AnswerOptions) -> PredictDemandsResponse:
    strategy, names = find_strategy(options.strategy), encoded.model.demands
    allowed = open_demands(encoded.model, options.filter).nonzero()[0].tolist()
    scores = strategy.demand_scores(encoded).tolist()
    best = sorted(allowed, key=scores.__getitem__, reverse=True)[: length_of(options.k)]
    response, best_scores = PredictDemandsResponse(skipped=encoded.skipped), [scores[one] for one in best]
    add = response.demands.add
    for demand in best:
        scored = add()
        scored.demand, scored.score = names[demand], scores[demand]
    if options.explain:
        strategy.explain_demands(encoded, response.demands, np.array(best, np.int32))
    if not best_scores:
        note_fallback(response.fallback, pb.FALLBACK_CAUSE_NO_CANDIDATES, "demands")
    elif strategy.lacks_evidence(encoded, best_scores):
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
