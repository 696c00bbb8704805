"""Learns to correct the blend. A network and trees err differently, so their mean beats either."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from taskrec.data.arrays import Array, Arrays, Floats
from taskrec.model.ranking.features import source_of
from taskrec.model.ranking.forest import LEAVES, Forest
from taskrec.model.ranking.weights import stored_weights
from taskrec.training.ranker.descent import Perceptron
from taskrec.training.ranker.rows import Rows

if TYPE_CHECKING:
    from lightgbm import Booster

MIN_TARGETS = 50
"""The learners start from the blend, so even this few improve on it."""
HELD_OUT = 16
"""One batch in so many decides when the trees stop, and shows what each source adds."""
SHUFFLED_CASES = 1000
TREES, PATIENCE = 120, 20
MANY_CASES = 70_000
FEATURE_SHARE, FEATURE_SHARE_OF_MANY = 0.4, 0.25
"""Of the features that each tree sees. With many cases the smaller share is as accurate, and faster."""
SETTINGS = {
    "num_leaves": LEAVES,
    "learning_rate": 0.2,
    "min_sum_hessian_in_leaf": 5,
    "lambda_l2": 50,
    "max_bin": 63,
    "is_enable_sparse": False,
    "enable_bundle": False,
    "bin_construct_sample_cnt": 40_000,
    "use_missing": False,
    "feature_pre_filter": False,
    "metric": "none",
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "seed": 0,
    "verbosity": -1,
}


def learn(
    start: Arrays, batches: list[Rows], missed: int, tree_rows: int, progress: Callable[[float], None]
) -> Arrays:
    """Weights that improve on `start`, which gave the rows. Empties `batches`.

    `missed` is how many more cases had a target that was no candidate.
    """
    names, batches[:] = start["features"].tolist(), filter(len, batches)
    sources, found = np.array(list(map(source_of, names))), sum(map(len, batches))
    if len(batches) < 2 or found < MIN_TARGETS:
        return start | {"gains": np.zeros(len(set(sources)))}
    held_out = Rows.drain(batches[1::HELD_OUT])
    del batches[1::HELD_OUT]
    rows = Rows.drain(batches)
    perceptron, latest = Perceptron(rows.features), rows.head(tree_rows)
    # One thread each: a library's own threads spin, and crawl on a machine that is also serving.
    with ThreadPoolExecutor(1) as beside:
        fitting = beside.submit(perceptron.fit, rows)
        booster = fit_trees(latest, held_out, progress)
        fitting.result()
    network, forest = perceptron.network(), forest_of(booster)
    share = len(latest) / (len(latest) + len(rows))  # Each learner counts by the rows that it saw.
    network.last[:] *= 1 - share
    forest.values[:] *= share
    gains, wrong = _appraise(held_out, perceptron, booster, share, sources)
    return stored_weights(names, start["blend"], network, forest, missed / (found * wrong + 1)) | {
        "gains": gains
    }


def fit_trees(rows: Rows, held_out: Rows, progress: Callable[[float], None]) -> "Booster":
    import lightgbm  # It takes a second, which a log too small to learn from need not wait for.

    dataset = lightgbm.Dataset(rows.features, rows.labels, params=SETTINGS)
    share = FEATURE_SHARE if len(rows) < MANY_CASES else FEATURE_SHARE_OF_MANY
    return lightgbm.train(
        SETTINGS | {"feature_fraction": share, "objective": lambda scores, _: tuple(rows.loss(scores)[1])},
        dataset,
        TREES,
        valid_sets=[dataset.create_valid(held_out.features, held_out.labels, params=SETTINGS)],
        feval=lambda scores, _: ("loss", held_out.loss(scores)[0], False),
        callbacks=[
            lightgbm.early_stopping(PATIENCE, verbose=False),
            lambda state: progress(state.iteration / TREES),
        ],
    )


def forest_of(booster: "Booster") -> Forest:
    return Forest.of([tree["tree_structure"] for tree in booster.dump_model()["tree_info"]])


def _appraise(
    rows: Rows, perceptron: Perceptron, booster: "Booster", share: float, sources: Array
) -> tuple[Array, float]:
    """Each source's share of the loss that shuffling it adds; and the mean probability given to rivals."""
    random = np.random.default_rng(0)
    rows = rows.take(random.permutation(len(rows))[:SHUFFLED_CASES])
    shuffled = random.permutation(rows.features)

    def judge(features: Floats) -> tuple[float, Floats]:
        by_trees = np.asarray(booster.predict(features, num_threads=1))
        return rows.loss((1 - share) * perceptron.predict(features) + share * by_trees)

    loss, slopes = judge(rows.features)
    losses = np.array(
        [judge(np.where(sources == each, shuffled, rows.features))[0] for each in np.unique(sources)]
    )
    gains = np.maximum(losses - loss, 0)
    return gains / (gains.sum() or 1), -float(slopes[0][rows.labels].mean())
