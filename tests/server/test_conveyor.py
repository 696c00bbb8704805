"""Short calls take turns on one thread, and a slow one holds up no other."""

from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from threading import Barrier, Event, get_ident

import pytest

from taskrec.rpc import conveyor
from tests.processes import PATIENCE


@pytest.fixture
def turns():
    with ThreadPoolExecutor(32) as others:
        made = conveyor.Conveyor(others)
        yield made
        made.stop()


def test_short_calls_run_in_order_on_one_thread(monkeypatch, turns):
    monkeypatch.setattr(conveyor, "PATIENCE", PATIENCE)
    ran = SimpleQueue()
    for number in range(conveyor.MOST_WAITING):
        turns.submit(lambda number: ran.put((number, get_ident())), number)
    numbers, threads = zip(*(ran.get(timeout=PATIENCE) for _ in range(conveyor.MOST_WAITING)), strict=True)
    assert list(numbers) == list(range(conveyor.MOST_WAITING))
    assert len(set(threads)) == 1


@pytest.mark.parametrize("calls", [2, 5, 30])
def test_calls_that_wait_for_each_other_all_run_once(turns, calls):
    for _ in range(3):
        together, ran = Barrier(calls), SimpleQueue()
        for _ in range(calls):
            turns.submit(lambda together, ran: ran.put(together.wait(PATIENCE)), together, ran)
        assert sorted(ran.get(timeout=PATIENCE) for _ in range(calls)) == list(range(calls))
        assert not together.n_waiting


def test_a_long_line_starts_at_once(monkeypatch, turns):
    monkeypatch.setattr(conveyor, "PATIENCE", PATIENCE)
    started, freed = Event(), Event()
    turns.submit(lambda: (started.set(), freed.wait(PATIENCE)))
    assert started.wait(PATIENCE)
    for _ in range(conveyor.MOST_WAITING):
        turns.submit(int)
    turns.submit(freed.set)
    assert freed.wait(PATIENCE / 2)
