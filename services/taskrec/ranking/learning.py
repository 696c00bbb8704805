"""Learns to correct the blend. A network and trees err differently, so their mean beats either."""

from collections.abc import Callable

import lightgbm
import numpy as np

from taskrec.arrays import Array, Arrays, Floats, prefixed
from taskrec.ranking.descent import Perceptron
from taskrec.ranking.features import SOURCE_OF, SOURCES
from taskrec.ranking.forest import LEAVES, Forest
from taskrec.ranking.network import Network
from taskrec.ranking.rows import Rows

MIN_TARGETS = 500
HELD_OUT = 16
"""One batch in so many decides when the trees stop, and shows what each source adds."""
SHUFFLED_CASES = 2000
TREES, PATIENCE = 120, 20
ROWS_PER_THREAD = 500_000
SETTINGS = {
    "num_leaves": LEAVES,
    "learning_rate": 0.2,
    "min_sum_hessian_in_leaf": 5,
    "lambda_l2": 50,
    "feature_fraction": 0.4,
    "max_bin": 63,
    "use_missing": False,
    "feature_pre_filter": False,
    "metric": "none",
    "deterministic": True,
    "force_col_wise": True,
    "seed": 0,
    "verbosity": -1,
}


def learn(batches: list[Rows], progress: Callable[[float], None]) -> Arrays:
    """The network, the forest and each source's gain. They are empty if there is too little to learn from."""
    network, forest, gains = Network.empty(), Forest.of([]), np.zeros(len(SOURCES))
    batches[:] = filter(len, batches)
    if len(batches) > 1 and sum(batch.labels.sum() for batch in batches) >= MIN_TARGETS:
        held_out = Rows.drain(batches[1::HELD_OUT])
        del batches[1::HELD_OUT]
        rows = Rows.drain(batches)
        perceptron = Perceptron(rows.features)
        perceptron.fit(rows, lambda share: progress(share / 2))
        booster = fit_trees(rows, held_out, lambda share: progress((1 + share) / 2))
        network, forest = perceptron.network(), forest_of(booster)
        network.last[:] /= 2
        forest.values[:] /= 2
        gains = _gains(held_out, perceptron, booster)
    return {"gains": gains} | prefixed("network", network._asdict()) | prefixed("forest", forest._asdict())


def fit_trees(rows: Rows, held_out: Rows, progress: Callable[[float], None]) -> lightgbm.Booster:
    settings = SETTINGS | {"num_threads": 0 if len(rows.labels) > ROWS_PER_THREAD else 1}
    dataset = lightgbm.Dataset(rows.features, rows.labels, params=settings)
    return lightgbm.train(
        settings | {"objective": lambda scores, _: tuple(rows.loss(scores)[1])},
        dataset,
        TREES,
        valid_sets=[dataset.create_valid(held_out.features, held_out.labels, params=settings)],
        feval=lambda scores, _: ("loss", held_out.loss(scores)[0], False),
        callbacks=[
            lightgbm.early_stopping(PATIENCE, verbose=False),
            lambda state: progress(state.iteration / TREES),
        ],
    )


def forest_of(booster: lightgbm.Booster) -> Forest:
    return Forest.of([tree["tree_structure"] for tree in booster.dump_model()["tree_info"]])


def _gains(rows: Rows, perceptron: Perceptron, booster: lightgbm.Booster) -> Array:
    """For each source, its share of the loss that is added by shuffling its features among the rows."""
    random = np.random.default_rng(0)
    rows = rows.take(random.permutation(len(rows))[:SHUFFLED_CASES])
    shuffled, sources = random.permutation(rows.features), np.array(SOURCE_OF)

    def loss(features: Floats) -> float:
        return rows.loss((perceptron.predict(features) + booster.predict(features, num_threads=1)) / 2)[0]

    losses = np.array([loss(np.where(sources == each, shuffled, rows.features)) for each in SOURCES])
    gains = np.maximum(losses - loss(rows.features), 0)
    return np.asarray(gains / (gains.sum() or 1))
