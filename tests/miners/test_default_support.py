import numpy as np
import pytest

from taskrec.miners import default_tasks, run_pattern_miner
from taskrec.plugin import Constraints, Run, Sequences
from taskrec_miners.auto import Auto

ANY = Constraints(1)


def count_at(sequences, support):
    return len(run_pattern_miner(Auto(), sequences, Constraints(support, min_length=2), Run()))


def test_the_largest_support_with_enough_tasks_whatever_the_miner(spade):
    sequences = Sequences.from_lists(np.random.default_rng(0).integers(0, 6, (30, 14)).tolist())
    support, tasks = default_tasks(Auto(), sequences, ANY, Run(threads=2))
    assert count_at(sequences, support + 1) < 5000 <= count_at(sequences, support) == len(tasks)
    slow_support, slow_tasks = default_tasks(spade(), sequences, ANY, Run())
    assert (slow_support, slow_tasks.to_lists()) == (support, tasks.to_lists())


@pytest.mark.parametrize(
    ("rows", "tasks"), [([[0, 1], [0, 1], [1, 0]], [([0, 1], 2)]), ([[0]], []), ([], [])]
)
def test_the_support_is_never_below_two(rows, tasks):
    support, found = default_tasks(Auto(), Sequences.from_lists(rows), ANY, Run())
    assert (support, found.to_lists()) == (2, tasks)


def test_a_leap_from_hundreds_of_tasks_to_billions(spade):
    sequences = Sequences.from_lists([list(range(8)), [0, 1, 2, 3] * 2000], [50, 3])
    support, tasks = default_tasks(Auto(), sequences, ANY, Run(threads=2))
    assert (support, len(tasks), (tasks.supports >= 50).sum()) == (3, 20_000, 247)
    assert np.diff(tasks.offsets)[tasks.supports == 3].max() == 7
    support, tasks = default_tasks(spade(), sequences, ANY, Run())
    assert (support, len(tasks)) == (4, 247)
