"""Fits the network by gradient descent (AdamW), with a rate that falls to zero."""

import sys
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from taskrec.data.arrays import Floats
from taskrec.data.kernels import fingerprint, kernel
from taskrec.model.ranking.network import UNITS, Network, logarithm
from taskrec.training.ranker.rows import Rows

EPOCHS, RATE = 12, 4e-3
DECAY = 1000
"""Weight decay in all, shared out over the batches: a small log needs more of it in each."""
ROWS = 24_000_000
"""Epochs are cut so that the network sees no more rows than this."""
BATCH = 128
SAMPLE = 30_000


class Perceptron:
    """The network in the form that learns: it standardises its inputs, and takes any number of rows."""

    def __init__(self, features: Floats) -> None:
        self.random = np.random.default_rng(0)
        sample = features[:: 1 + len(features) // SAMPLE]
        floors = [np.quantile(column[column > 0], 0.1) if column.any() else 1 for column in sample.T]
        self.floors = np.array(floors, np.float32)
        self.means, self.spreads = np.zeros_like(self.floors), np.ones_like(self.floors)
        inputs = self.inputs(np.ascontiguousarray(sample))
        self.means, self.spreads = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), 0.5)
        shapes = list(pairwise((features.shape[1], *UNITS)))
        self.weights = [self.random.standard_normal(shape, np.float32) / shape[0] ** 0.5 for shape in shapes]
        self.weights[-1] *= 0.1
        self.biases = [np.zeros(units, np.float32) for _, units in shapes]

    def inputs(self, features: Floats) -> Floats:
        inputs = np.empty_like(features)
        _standardise(features, self.floors, self.means, 1 / self.spreads, inputs)
        return inputs

    def layers(self, features: Floats) -> list[Floats]:
        """Each layer's values, from the inputs to the scores: [rows, units]."""
        layers = [self.inputs(features)]
        for weights, biases in zip(self.weights, self.biases, strict=True):
            layers.append(layers[-1] @ weights)
            _activate(layers[-1], biases, -np.inf if weights is self.weights[-1] else 0.0)
        return layers

    def predict(self, features: Floats) -> Floats:
        pieces = np.array_split(features, 1 + len(features) // 4096)
        return np.concatenate([self.layers(piece)[-1][:, 0] for piece in pieces])

    def gradients(self, rows: Rows) -> list[Floats]:
        """Of the rows' total loss, by the weights and then by the biases."""
        *inputs, scores = self.layers(rows.features)
        slopes, ones = rows.loss(scores[:, 0])[1][0][:, None], np.ones(len(scores), np.float32)
        by_weights, by_biases = list[Floats](), list[Floats]()
        for layer in reversed(range(len(inputs))):
            by_weights.insert(0, inputs[layer].T @ slopes)
            by_biases.insert(0, ones @ slopes)
            if layer:
                slopes = np.dot(slopes, self.weights[layer].T)
                _keep_active(slopes.ravel(), inputs[layer].ravel())
        return by_weights + by_biases

    def fit(self, rows: Rows) -> None:
        parameters = self.weights + self.biases
        means, squares = ([np.zeros_like(each) for each in parameters] for _ in range(2))
        epochs = min(ROWS // len(rows.labels), EPOCHS)
        order = np.concatenate([self.random.permutation(len(rows)) for _ in range(epochs)])
        batches = np.array_split(order, max(len(order) // BATCH, min(len(order) // 32, 1000)))
        decay = DECAY / max(len(batches), DECAY)
        for done, cases in enumerate(batches):
            rate = RATE * min((done + 1) / 50, 1) * (1 - done / len(batches))
            gradients = self.gradients(rows.take(cases))
            for values, mean, square, gradient in zip(parameters, means, squares, gradients, strict=True):
                _step(values.ravel(), mean.ravel(), square.ravel(), gradient.ravel(), rate, decay, done)

    def network(self) -> Network:
        """Folds the standardising into the first layer."""
        first = self.weights[0] / self.spreads[:, None]
        biases = [self.biases[0] - self.means @ first, *self.biases[1:]]
        return Network.of(self.floors, [first, *self.weights[1:]], biases)


# Each of these replaces several passes of NumPy, which together took as long as the matrix products.
def _cached(version: int) -> Callable[..., int]:
    @kernel(cache=True)
    def standardise(features: Floats, floors: Floats, means: Floats, scales: Floats, inputs: Floats) -> int:
        for row in range(len(features)):
            for at in range(len(floors)):
                inputs[row, at] = (logarithm(features[row, at] + floors[at]) - means[at]) * scales[at]
        return version

    return standardise


_standardise = _cached(fingerprint(sys.modules[__name__]))


@kernel(cache=True)
def _activate(sums: Floats, biases: Floats, least: float) -> None:
    for row in range(len(sums)):
        for unit in range(len(biases)):
            value = sums[row, unit] + biases[unit]
            sums[row, unit] = value if value > np.float32(least) else np.float32(least)


@kernel(cache=True)
def _keep_active(slopes: Floats, values: Floats) -> None:
    for at in range(len(slopes)):
        slopes[at] *= np.float32(values[at] > 0)


@kernel(cache=True, nogil=False)
def _step(
    values: Floats, means: Floats, squares: Floats, slopes: Floats, rate: float, decay: float, done: int
) -> None:
    fading = max(0.01, 1 / (done + 1))
    for at in range(len(values)):
        means[at] += np.float32(0.1) * (slopes[at] - means[at])
        squares[at] += np.float32(fading) * (slopes[at] * slopes[at] - squares[at])
        pull = means[at] / (np.sqrt(squares[at]) + np.float32(1e-6)) + np.float32(decay) * values[at]
        values[at] -= np.float32(rate) * pull
