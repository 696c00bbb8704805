"""A small neural network over the logarithms of the features, scored for all candidates at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from taskrec.data.arrays import Floats, Ids
from taskrec.data.kernels import inlined, scratch, subroutine
from taskrec.model.ranking.query import CANDIDATES

UNITS = (64, 32, 1)
"""Of each layer after the inputs."""
MAX_INPUTS = 256
LAYER_MEMORY = (MAX_INPUTS + 3) * CANDIDATES
HALF = CANDIDATES // 2
OCTAVE, BIAS = np.float32(2.0**-23), np.float32(127)


class Network(NamedTuple):
    """A layer has a row for each unit: its bias, then its weights, padded with zeros to a multiple of 4."""

    floors: Floats
    """What is added to each feature, so that 0 has a logarithm. Empty if nothing was learned."""
    first: Floats
    second: Floats
    last: Floats

    @classmethod
    def of(cls, floors: Floats, weights: Sequence[Floats], biases: Sequence[Floats]) -> "Network":
        """Takes each layer's weights as [inputs, units]."""
        layers = (
            np.pad(np.column_stack([bias, matrix.T]), ((0, 0), (0, -len(matrix) % 4)))
            for matrix, bias in zip(weights, biases, strict=True)
        )
        return cls(floors, *(np.array(layer, np.float32, order="C") for layer in layers))

    @classmethod
    def empty(cls) -> "Network":
        return cls(np.empty(0, np.float32), *(np.empty((0, 0), np.float32) for _ in UNITS))


@inlined
def logarithm(value: np.float32) -> np.float32:
    """A float's bits, read as an integer, are a piecewise linear logarithm that costs nothing."""
    return np.float32(np.float32(value).view(np.int32)) * OCTAVE - BIAS


@subroutine
def add_network(network: Network, inputs: Ids, features: Floats, scores: Floats) -> None:
    """Adds the network's output to `scores`. It reads the rows `inputs` of `features`."""
    if len(network.floors) == 0:
        return
    even = scratch(LAYER_MEMORY, np.float32).reshape(MAX_INPUTS + 3, CANDIDATES)
    odd = scratch(LAYER_MEMORY, np.float32).reshape(MAX_INPUTS + 3, CANDIDATES)
    for unit in range(len(inputs)):
        values, logs, floor = features[inputs[unit]], even[unit], network.floors[unit]
        for candidate in range(CANDIDATES):
            logs[candidate] = logarithm(values[candidate] + floor)
    for padding in range(len(inputs), len(inputs) + 3):
        for candidate in range(CANDIDATES):
            even[padding, candidate] = 0
    _apply(network.first, even, odd, np.float32(0))
    _apply(network.second, odd, even, np.float32(0))
    _apply(network.last, even, odd, np.float32(-np.inf))
    for candidate in range(CANDIDATES):
        scores[candidate] += odd[0, candidate]


@subroutine
def _apply(layer: Floats, inputs: Floats, outputs: Floats, least: np.float32) -> None:
    """One layer, by two units and half the candidates at a time, so that the sums stay in registers."""
    one, other = scratch(HALF, np.float32), scratch(HALF, np.float32)
    for first in (0, HALF):
        for unit in range(0, len(layer), 2):
            second = min(unit + 1, len(layer) - 1)
            for candidate in range(HALF):
                one[candidate], other[candidate] = layer[unit, 0], layer[second, 0]
            for at in range(layer.shape[1] - 1):
                weight, other_weight, values = layer[unit, at + 1], layer[second, at + 1], inputs[at, first:]
                for candidate in range(HALF):
                    one[candidate] += weight * values[candidate]
                    other[candidate] += other_weight * values[candidate]
            sums, other_sums = outputs[unit, first:], outputs[unit + 1, first:]
            for candidate in range(HALF):
                sums[candidate] = one[candidate] if one[candidate] > least else least
            for candidate in range(HALF):
                other_sums[candidate] = other[candidate] if other[candidate] > least else least
