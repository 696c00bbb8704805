import re
from itertools import permutations

import polars as pl
import pytest

from benchmarks import large_log


def written(folder, sessions=3000, **options):
    events = large_log.write_log(folder, sessions, **options)
    log = pl.read_parquet(folder / "events.parquet")
    assert len(log) == events
    return log


def test_a_seed_fixes_the_log(tmp_path):
    assert written(tmp_path).equals(written(tmp_path))
    assert not written(tmp_path).equals(written(tmp_path, seed=1))


def test_batches_make_one_log_of_the_stated_shape(tmp_path, monkeypatch):
    monkeypatch.setattr(large_log, "SESSIONS_PER_BATCH", 700)
    log = written(tmp_path)
    sessions = log.group_by("session_id", "user_id").len()
    assert len(sessions) == 3000
    assert sessions["len"].mean() == pytest.approx(6, abs=0.4)
    assert sessions["user_id"].is_null().mean() == pytest.approx(0.2, abs=0.03)
    visits = log["url"].str.extract("//([^/]+)").value_counts()["count"]
    assert visits.max() > 50 * visits.median()


def test_each_planted_task_is_commoner_than_its_demands_in_another_order(tmp_path):
    log = written(tmp_path).with_columns(pattern=pl.col("url").str.extract("//([^/]+)"))
    listed = log.join(pl.read_csv(tmp_path / "directory.csv"), on="pattern", maintain_order="left")
    assert len(listed) == len(log)
    sessions = listed.group_by("session_id").agg(pl.col("demand").str.join(" "))["demand"]
    for task in large_log.PLANTED_TASKS:
        planted, *others = (
            sessions.str.contains(".*".join(map(re.escape, order))).sum() for order in permutations(task)
        )
        assert planted > 3 * max(others)


def test_the_robot_and_the_page_that_everybody_visits(tmp_path):
    log = written(tmp_path, robot_events=5000, hot_page=True)
    assert len(log.filter(user_id=large_log.ROBOT)) == 5000
    assert log.filter(url=large_log.HOT_PAGE)["session_id"].n_unique() == 3000
