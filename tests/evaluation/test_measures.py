import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskrec.evaluation.measures import score

K = 4
cases = st.lists(
    st.tuples(st.lists(st.integers(0, 6), unique=True, max_size=K), st.integers(-1, 6)),
    min_size=1,
    max_size=9,
)


def measured(lists, targets, sessions):
    padded = np.array([[*row, *[-1] * (K - len(row))] for row in lists])
    found = score("method", "level", padded, np.array(targets), np.array(sessions), 7)
    return {(measure.name, measure.k): measure for measure in found.measures}


@given(cases)
def test_each_measure_equals_its_definition(cases):
    found = measured(*zip(*cases, strict=True), [0] * len(cases))
    for k in range(1, K + 1):
        places = [row.index(target) + 1 for row, target in cases if target in row[:k]]
        expected = {
            "success": len(places) / len(cases),
            "mrr": sum(1 / place for place in places) / len(cases),
            "ndcg": sum(1 / math.log2(place + 1) for place in places) / len(cases),
            "coverage": len({item for row, _ in cases for item in row[:k]}) / 7,
        }
        assert {name: found[name, k].value for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("sessions", [1600, 100])
def test_an_interval_counts_sessions_and_not_cases(sessions):
    owners = np.arange(1600) % sessions
    found = measured([[0]] * 1600, owners % 2, owners)
    success, margin = found["success", 1], 1.96 * 0.5 / math.sqrt(sessions)
    assert (0.5 - success.low, success.high - 0.5) == pytest.approx((margin, margin), rel=0.2)
    assert not found["coverage", 1].HasField("low")


def test_no_cases_give_no_figures():
    assert measured([], [], []) == {}
