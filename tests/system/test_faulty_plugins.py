"""A stranger's miner can fail in any way. The error names it, and the live model carries on."""

import shutil

import pytest

from taskrec_client import Client, InvalidArgumentError, JobFailedError, NotFoundError, TaskrecError
from taskrec_client.v1 import mining_pb2 as pb
from tests.logs import events_of
from tests.processes import Server, wait_for

PLUGIN = """
import ctypes, time
import numpy as np
from taskrec.plugin import Option, PatternBatch, PatternMiner, hookimpl

class Moody(PatternMiner):
    name = "moody"
    options = (Option("mood", "fine", "What to do."),)

    def mine(self, sequences, constraints, run):
        mood, hoard = run.options["mood"], []
        if mood == "crash":
            ctypes.string_at(0)
        if mood == "raise":
            raise KeyError("no such luck")
        while mood == "hang":
            time.sleep(1)
        while mood == "hoard":
            hoard.append(np.ones(1 << 22))
            time.sleep(0.01)
        yield PatternBatch(np.array([0, 2]), np.array([0, 99 if mood == "malformed" else 1]), np.array([3]))

@hookimpl
def register_miners(register):
    register(Moody())
"""
URLS = ["https://a.example/", "https://b.example/"]


@pytest.fixture(scope="module")
def plugin_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site-packages")
    (folder / "moody.py").write_text(PLUGIN)
    metadata = folder / "moody-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: moody\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[taskrec]\nmoody = moody\n")
    return folder


@pytest.fixture(scope="module")
def host(tmp_path_factory, plugin_folder):
    with Server(
        tmp_path_factory.mktemp("data"), env={"PYTHONPATH": str(plugin_folder)}, job_memory_mib=1200
    ) as server:
        yield server


@pytest.fixture(scope="module")
def trained(host):
    with Client(host.address) as client:
        client.set_directory({"a.example": "a", "b.example": "b"})
        client.ingest(events_of([URLS] * 3))
        client.train(miner="moody", min_support=2).wait()
        yield client
        assert client.recommend(URLS[:1]).version == 1


def test_a_failed_training_changes_nothing(trained):
    with pytest.raises(
        JobFailedError, match=r"crashed \(Segmentation fault.*while mining tasks with 'moody'"
    ):
        trained.train(miner_options={"mood": "crash"}).wait()
    assert not trained.settings().miner_options
    assert [(list(task.demands), task.support) for task in trained.tasks()] == [(["a", "b"], 3)]


@pytest.mark.parametrize(
    ("mood", "error"), [("raise", "no such luck"), ("malformed", "malformed"), ("hoard", "job_memory_mib")]
)
def test_the_error_names_the_miner(trained, mood, error):
    with pytest.raises(TaskrecError, match=error) as caught:
        trained.mine([["a", "b"]] * 3, 2, miner="moody", miner_options={"mood": mood})
    assert "'moody'" in str(caught.value)


def test_a_hung_miner_can_be_cancelled(trained, host):
    job = trained.train(miner_options={"mood": "hang"})
    wait_for(lambda: job.refresh().stage == "mining tasks with 'moody'")
    assert job.cancel().state == pb.JOB_STATE_CANCELLED
    wait_for(lambda: not list(host.data_dir.glob("files/datasets/*/work/*")))
    wait_for(lambda: len(list(host.data_dir.glob("files/datasets/*/models/*"))) == 1)


def test_a_hung_miner_meets_the_time_limit(tmp_path, plugin_folder):
    limited = Server(tmp_path, env={"PYTHONPATH": str(plugin_folder)}, job_seconds=2)
    with limited, Client(limited.address) as client, pytest.raises(TaskrecError, match="job_seconds"):
        client.mine([["a"]], 1, miner="moody", miner_options={"mood": "hang"})


def test_miners_and_options_are_checked_before_a_job_starts(trained):
    jobs = len(list(trained.jobs()))
    with pytest.raises(NotFoundError, match="auto, moody, prefixspan, spam"):
        trained.train(miner="absent")
    with pytest.raises(InvalidArgumentError, match="the miner has mood"):
        trained.train(miner_options={"temper": "bad"})
    with pytest.raises(InvalidArgumentError, match="max_gap"):
        trained.train(max_gap=1, closed=True)
    assert len(list(trained.jobs())) == jobs
    listed = {miner.name: [option.name for option in miner.options] for miner in trained.miners()}
    assert listed["moody"] == ["mood"]


def test_a_remembered_miner_that_is_gone_fails_the_job_by_name(trained, plugin_folder):
    shutil.rmtree(plugin_folder / "moody-1.dist-info")
    with pytest.raises(JobFailedError, match="unknown pattern miner 'moody'"):
        trained.train().wait()
