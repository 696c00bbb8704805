import asyncio
import inspect
import io
import pickle
import re
import socket
from datetime import timedelta
from pathlib import Path

import grpc
import pytest

import taskrec_client
from taskrec.demo import SESSION, generate_events
from taskrec.rpc.methods import SERVICES
from taskrec_client import (
    AsyncClient,
    CancelledError,
    Client,
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    JobFailedError,
    NotFoundError,
    UnavailableError,
)
from taskrec_client.v1 import answers_pb2
from tests.processes import free_address


def test_the_sdk_covers_every_call_but_those_between_services():
    source = "".join(file.read_text() for file in Path(taskrec_client.__file__).parent.glob("*.py"))
    methods = {method.name for service in SERVICES.values() for method in service.methods}
    assert methods - set(re.findall(r"[./](\w+)[,\"]", source)) == {"CreateSnapshot", "ReleaseSnapshot"}


def test_methods_keep_their_signature_and_docstring():
    assert "user_id" in inspect.signature(AsyncClient.recommend).parameters
    assert "Erases" in Client.delete_user.__doc__


def test_arguments_reach_the_request(trained):
    answer = trained.recommend(
        SESSION[0], user_id=7, k=2, strategy="tasks", levels="site", only_demands="car-hire"
    )
    assert answer.strategy == answers_pb2.STRATEGY_TASKS
    assert [site.demand for site in answer.sites] == ["car-hire"] * 2
    assert not answer.demands
    good, bad = trained.recommend_batch([{"urls": SESSION, "k": 2, "exclude": "visited"}, {"k": 5000}])
    assert good.answer == trained.recommend(SESSION, k=2, exclude="visited")
    assert bad.error.startswith("k: ")


def test_each_service_answers_alone(trained):
    assert trained.predict_demands(SESSION, k=1).demands[0].demand == "hotels"
    assert trained.predict_context(SESSION).next_actions[0].action == "hotels"
    assert trained.rank_items(SESSION, demands=["paint"], strategy="tasks", k=1).sites[0].demand == "paint"
    assert trained.match_tasks(SESSION).tasks[0].task == trained.open_tasks(SESSION).tasks[0].task
    assert "hotels" in [row.name for row in trained.demand_pairs().rows]
    assert "spam" in [miner.name for miner in trained.miners()]


def test_a_float_support_is_an_exact_share(trained):
    patterns = trained.mine([[1, 2]] * 7 + [[3]] * 93, 0.07, min_length=2)
    assert [(pattern.items, pattern.support) for pattern in patterns] == [(["1", "2"], 7)]


def test_pages_join_up_and_can_be_read_twice(trained):
    pages = trained.tasks(page_size=7)
    assert len(pages.first_page.tasks) == 7
    assert list(pages) == list(pages) == list(trained.tasks(page_size=10_000).first_page.tasks)


def test_settings_are_remembered_and_changed_one_by_one(trained):
    settings = trained.update_settings(trial_wait=timedelta(minutes=5))
    assert (settings.trial_wait.seconds, settings.min_support, settings.constraints.max_length) == (
        300,
        "2%",
        3,
    )
    assert trained.settings() == settings
    with pytest.raises(TypeError, match="min_suport"):
        trained.train(min_suport=2)


def test_errors_are_typed(trained, client):
    with pytest.raises(InvalidArgumentError) as refusal:
        trained.recommend(SESSION, k=5000)
    error = pickle.loads(pickle.dumps(refusal.value))
    assert (error.field, error.code, bool(error.request_id)) == ("k", grpc.StatusCode.INVALID_ARGUMENT, True)
    with pytest.raises(InvalidArgumentError, match="ranked, tasks") as refusal:
        trained.recommend(SESSION, strategy="best")
    assert refusal.value.field == "strategy"
    with pytest.raises(NotFoundError, match="unknown dataset"):
        list(client.backup())
    client.ingest(generate_events(2))
    with pytest.raises(FailedPreconditionError, match="train"):
        client.tasks()
    with pytest.raises(InvalidArgumentError, match="user_id"):
        client.export_user("")


def test_waiting_raises_the_jobs_error(client):
    client.ingest(generate_events(2))
    job = client.train()
    with pytest.raises(DeadlineExceededError, match="carries on"):
        job.wait(timeout=0)
    job.cancel()
    with pytest.raises(CancelledError):
        client.job(job.job_id).wait()
    with pytest.raises(JobFailedError) as failure:
        client.evaluate(test_share=0.01, min_visitors=1, train_window=timedelta(seconds=1)).wait()
    assert str(failure.value) == next(iter(client.jobs())).error != ""


def test_a_job_whose_answer_is_lost_starts_once(client, flaky):
    client.ingest(generate_events(2))
    link = flaky(lambda _: list(client.jobs()))
    with Client(link.address, client.dataset) as unlucky:
        job = unlucky.train()
    job_ids = [one.job_id for one in client.jobs()]
    client.cancel_job(job.job_id)
    assert (link.cuts, job_ids) == (1, [job.job_id])


def test_a_backup_restores_without_an_erased_user(client):
    events = generate_events(20)
    client.ingest(events)
    archive, user = b"".join(client.backup()), events[0]["user_id"]
    exported = [event.url for batch in client.export_user(user) for event in batch]
    assert sorted(exported) == sorted(event["url"] for event in events if event["user_id"] == user)
    assert client.delete_user(user) == len(exported)
    copy = client.using(dataset=f"{client.dataset}-copy")
    assert copy.restore(io.BytesIO(archive), tombstones=client.tombstones()).events == len(events) - len(
        exported
    )
    copy.delete_dataset()
    assert copy.dataset not in [dataset.name for dataset in client.datasets(page_size=2)]


def test_asyncio_gives_the_same_answers(trained, one_process):
    async def ask():
        async with AsyncClient(one_process, trained.dataset, connections=2) as client:
            assert await client.recommend(SESSION, explain=True) == trained.recommend(SESSION, explain=True)
            assert [task async for task in await client.tasks(page_size=9)] == list(trained.tasks())
            job = await client.job(next(iter(trained.jobs())).job_id)
            assert (await job.wait()).version == 1
            archive = b"".join([chunk async for chunk in client.backup()])
            restored = await client.using(dataset="sdk-asyncio").restore(io.BytesIO(archive))
            assert restored.events == trained.describe_dataset().dataset.events
            with pytest.raises(InvalidArgumentError) as refusal:
                await client.recommend(k=5000)
            assert refusal.value.field == "k"

    asyncio.run(ask())


def test_a_dead_replica_and_a_proxy_variable_are_passed_over(trained, one_process, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://{free_address()}")
    monkeypatch.setenv("no_proxy", "")
    for address in (one_process, f"{free_address()}, {one_process.replace('127.0.0.1', 'localhost')}"):
        with Client(address, trained.dataset) as client:
            assert all(client.recommend(SESSION).links for _ in range(4))


def test_connections_are_taken_in_turn(trained, flaky):
    link = flaky(lambda _: False)
    with Client(link.address, trained.dataset, connections=3) as client:
        for _ in range(6):
            client.recommend(SESSION)
    assert link.connections == 3


def test_a_silent_or_absent_server_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = Client(f"127.0.0.1:{silent.getsockname()[1]}")
        with client, pytest.raises(DeadlineExceededError):
            client.recommend(timeout=0.1)
    with Client(free_address(), timeout=0.3) as client, pytest.raises(UnavailableError):
        client.ingest([])
