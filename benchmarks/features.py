"""The features that `make bench` times, and how each interface calls them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from taskrec_client.v1 import gateway_pb2, ingestion_pb2, mining_pb2, prediction_pb2


class Feature(NamedTuple):
    """Each function takes the number of the round. Stubs and HTTP send the same `request`."""

    sdk: Callable[[Any, int], object] | None = None
    request: Callable[[int], Any] | None = None
    command: Callable[[int], list[object]] | None = None


def features(events: pl.DataFrame, folder: Path) -> dict[str, Feature]:
    sessions = events.drop_nulls().group_by("user_id", "session_id", maintain_order=True).agg(urls="url")
    sample = sessions.sample(5000, with_replacement=True, seed=0).to_dicts()
    long_session = events["url"].sample(10_000, with_replacement=True, seed=0).to_list()
    rows, sequences = events.to_dicts(), [[url.split("-")[0] for url in one["urls"]] for one in sample]

    def session(number: int, *fields: str) -> dict[str, Any]:
        return {field: sample[number % len(sample)][field] for field in fields or ("urls", "user_id")}

    def recommending(
        asked: Callable[[int], dict[str, Any]] = session, *flags: str, **options: Any
    ) -> Feature:
        enums = {
            name: f"{name}_{options[name]}".upper() for name in ("strategy", "exclude") if name in options
        }
        return Feature(
            lambda client, n: client.recommend(**asked(n), **options),
            lambda n: gateway_pb2.RecommendRequest(**asked(n), **options | enums),
            (lambda n: ["recommend", *asked(n)["urls"], *flags]) if flags else None,
        )

    def showing(method: str, request: Any, *command: str) -> Feature:
        return Feature(lambda client, _: getattr(client, method)(), lambda _: request, lambda _: [*command])

    def ingesting(client: Any, number: int, given: object) -> None:
        client.dataset = f"load{number}"
        client.ingest(given)
        client.dataset = ""

    def event(number: int) -> dict[str, str]:
        return {"session_id": f"live{number}", "url": long_session[number % 10_000]}

    def other_site(number: int) -> list[str]:
        return [f"news-{number}.example.com"]

    return {
        "recommend": recommending(session, "-k10"),
        **{
            f"recommend, {name}": recommending(strategy=name)
            for name in ("tasks", "contexts", "markov", "popular")
        },
        "recommend, with reasons": recommending(explain=True),
        "recommend, a new filter": Feature(
            lambda client, n: client.recommend(**session(n), without_sites=other_site(n)),
            lambda n: gateway_pb2.RecommendRequest(**session(n), filter={"without_sites": other_site(n)}),
        ),
        "recommend, stored session": recommending(lambda n: session(n, "user_id", "session_id")),
        "recommend, 10,000 events": recommending(lambda _: {"urls": long_session}),
        "the same, none visited": recommending(lambda _: {"urls": long_session}, exclude="visited"),
        "a batch of 100": Feature(
            lambda client, n: client.recommend_batch(session(100 * n + one) for one in range(100)),
            lambda n: gateway_pb2.BatchRecommendRequest(
                requests=[session(100 * n + one) for one in range(100)]
            ),
        ),
        "open tasks": Feature(
            lambda client, n: client.open_tasks(**session(n)),
            lambda n: gateway_pb2.ListOpenTasksRequest(**session(n)),
            lambda n: ["open-tasks", *session(n)["urls"]],
        ),
        "next action": Feature(
            lambda client, n: client.predict_context(session(n)["urls"]),
            lambda n: prediction_pb2.PredictContextRequest(session=session(n)),
        ),
        "list tasks": showing("tasks", mining_pb2.ListTasksRequest(page_size=1000), "tasks"),
        "list contexts": showing("contexts", mining_pb2.ListContextsRequest(), "contexts"),
        "demand pairs": showing("demand_pairs", mining_pb2.GetDemandPairsRequest(), "pairs"),
        "list versions": showing("versions", mining_pb2.ListVersionsRequest(), "versions", "list"),
        "coverage": showing("coverage", ingestion_pb2.GetCoverageRequest(), "directory"),
        "describe a dataset": showing(
            "describe_dataset", ingestion_pb2.GetDatasetRequest(), "datasets", "show"
        ),
        "mine 5,000 sequences": Feature(
            lambda client, _: client.mine(sequences, 50),
            lambda _: mining_pb2.MineSequencesRequest(
                sequences=[{"items": items} for items in sequences], min_support="50"
            ),
        ),
        "report": Feature(command=lambda _: ["report", "-o", folder / "report.html"]),
        "train": Feature(lambda client, _: client.train().wait()),
        "evaluate": Feature(command=lambda _: ["evaluate", "--max-cases", 2000]),
        "ingest one event": Feature(
            lambda client, n: client.ingest([event(n)]),
            lambda n: ingestion_pb2.IngestEventsRequest(events=[event(n)]),
        ),
        "ingest the log, dicts": Feature(lambda client, n: ingesting(client, n, rows)),
        "ingest the log, a table": Feature(
            lambda client, n: ingesting(client, n, events),
            command=lambda n: ["import", folder / "events.parquet", "--dataset", f"load{n}"],
        ),
        "export": Feature(
            lambda client, _: list(client.export_events()),
            command=lambda _: ["export", "-o", folder / "out.parquet"],
        ),
        "backup": Feature(
            lambda client, _: list(client.backup()), command=lambda n: ["backup", folder / f"{n}.tar"]
        ),
        "erase a user": Feature(
            lambda client, n: client.delete_user(session(n)["user_id"]),
            lambda n: ingestion_pb2.DeleteUserRequest(user_id=session(n)["user_id"]),
        ),
    }
