"""Fits trees that correct the blend, by the likelihood of each case's target under a softmax."""

from collections.abc import Callable, Sequence

import lightgbm
import numba
import numpy as np

from taskrec.arrays import Array, Bools, Floats, Longs, offsets_of
from taskrec.ranking.cases import Rows
from taskrec.ranking.forest import LEAVES, Forest

TREES, PATIENCE = 200, 20
HELD_OUT = 12
"""One batch in so many decides when to stop."""
ROWS_PER_THREAD = 500_000
SETTINGS = {
    "num_leaves": LEAVES,
    "learning_rate": 0.12,
    "min_sum_hessian_in_leaf": 5,
    "lambda_l2": 20,
    "feature_fraction": 0.5,
    "max_bin": 63,
    "use_missing": False,
    "metric": "none",
    "deterministic": True,
    "force_col_wise": True,
    "seed": 0,
    "verbosity": -1,
}


class _Cases:
    def __init__(self, batches: Sequence[Rows], reference: lightgbm.Dataset | None = None) -> None:
        self.offsets = offsets_of(np.concatenate([batch.lengths for batch in batches]))
        self.starts = np.concatenate([batch.starts for batch in batches])
        self.labels = np.concatenate([batch.labels for batch in batches])
        self.slopes = np.empty((2, len(self.labels)), np.float32)
        features = [batch.features for batch in batches]
        self.dataset = lightgbm.Dataset(features, self.labels, reference=reference, params=SETTINGS)

    def loss(self, scores: Array, _: lightgbm.Dataset) -> tuple[str, float, bool]:
        return "loss", _softmax_loss(self.offsets, self.starts, scores, self.labels, self.slopes), False

    def objective(self, scores: Array, dataset: lightgbm.Dataset) -> tuple[Floats, Floats]:
        self.loss(scores, dataset)
        return self.slopes[0], self.slopes[1]


def fit_trees(batches: Sequence[Rows], progress: Callable[[float], None]) -> lightgbm.Booster:
    train = _Cases([batch for number, batch in enumerate(batches) if number % HELD_OUT])
    held_out = _Cases(batches[::HELD_OUT], train.dataset)
    threads = 0 if len(train.labels) > ROWS_PER_THREAD else 1
    return lightgbm.train(
        SETTINGS | {"objective": train.objective, "num_threads": threads},
        train.dataset,
        TREES,
        valid_sets=[held_out.dataset],
        feval=held_out.loss,
        callbacks=[
            lightgbm.early_stopping(PATIENCE, verbose=False),
            lambda state: progress(state.iteration / TREES),
        ],
    )


def forest_of(booster: lightgbm.Booster) -> Forest:
    return Forest.of([tree["tree_structure"] for tree in booster.dump_model()["tree_info"]])


@numba.njit(nogil=True, cache=True)
def _softmax_loss(offsets: Longs, starts: Floats, scores: Array, labels: Bools, slopes: Floats) -> float:
    """The cases' total loss. `slopes` gets its first and second derivatives by each score: [2, rows]."""
    loss = 0.0
    for case in range(len(offsets) - 1):
        total = 0.0
        for row in range(offsets[case], offsets[case + 1]):
            slopes[0, row] = np.exp(np.float32(starts[row] + scores[row]))
            total += slopes[0, row]
        for row in range(offsets[case], offsets[case + 1]):
            chance = slopes[0, row] / total
            slopes[0, row], slopes[1, row] = chance - labels[row], chance * (1 - chance)
            if labels[row]:
                loss -= np.log(chance)
    return loss
