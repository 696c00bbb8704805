"""Vectors that put items near those that the same visitors choose, learned one visit at a time.

A visitor's *taste* is the sum of their latest items' vectors. Each visit is one step of AdaGrad (Duchi et
al., 2011) on a softmax over its item and a few *rivals*, which others have just visited. Rivals are popular
as often as visits are, so a product of two vectors says what popularity does not.
"""

import numpy as np

from taskrec.data.arrays import Floats, Ids
from taskrec.data.hashing import mix
from taskrec.data.kernels import inlined, scratch, subroutine

DIMENSIONS = 16
TASTE_ITEMS, RIVALS = 16, 6
CHOICES = RIVALS + 1
RATE, FIRST_SQUARE, FIRST_SPREAD = 0.6, 0.1, 0.08
MOST_PRODUCT = np.float32(20)


@inlined
def start_vector(vectors: Floats, row: int) -> None:
    for at in range(DIMENSIONS):
        vectors[row, at] = FIRST_SPREAD * (mix(np.uint64(row * DIMENSIONS + at)) / 2.0**64 - 0.5)


@subroutine
def find_taste(vectors: Floats, rows: Ids, taste: Floats) -> None:
    """Its length does not grow with the number of unrelated items."""
    for at in range(DIMENSIONS):
        taste[at] = 0
    for row in rows:
        _add(taste, np.float32(1 / np.sqrt(len(rows))), vectors[row])


@inlined
def liking(taste: Floats, vector: Floats) -> np.float32:
    """How many times as likely this taste makes an item."""
    return np.float32(np.exp(max(min(_product(taste, vector), MOST_PRODUCT), -MOST_PRODUCT)))


@subroutine
def learn_choice(vectors: Floats, squares: Floats, earlier: Ids, choices: Ids) -> None:
    """A visitor of the rows `earlier` has chosen the first of `choices`. `squares` is AdaGrad's."""
    taste, pull = scratch(DIMENSIONS, np.float32), scratch(DIMENSIONS, np.float32)
    likings, total = scratch(CHOICES, np.float32), np.float32(0)
    find_taste(vectors, earlier, taste)
    for at in range(DIMENSIONS):
        pull[at] = 0
    for at in range(len(choices)):
        likings[at] = liking(taste, vectors[choices[at]])
        total += likings[at]
    for at in range(len(choices)):
        surprise = np.float32(at == 0) - likings[at] / total
        _add(pull, surprise, vectors[choices[at]])
        _step(vectors, squares, choices[at], surprise, taste)
    for row in earlier:
        _step(vectors, squares, row, np.float32(1 / np.sqrt(len(earlier))), pull)


@inlined
def _step(vectors: Floats, squares: Floats, row: int, factor: np.float32, direction: Floats) -> None:
    squares[row] += factor * factor * _product(direction, direction)
    _add(vectors[row], np.float32(RATE * factor / np.sqrt(FIRST_SQUARE + squares[row])), direction)


@inlined
def _product(one: Floats, other: Floats) -> np.float32:
    total = np.float32(0)
    for at in range(DIMENSIONS):
        total += one[at] * other[at]
    return total


@inlined
def _add(vector: Floats, factor: np.float32, other: Floats) -> None:
    for at in range(DIMENSIONS):
        vector[at] += factor * other[at]
