"""Times each feature through each interface, on a small and a large generated log.

    make bench

A cell is the median time in milliseconds. In brackets is its ratio to the floor of that interface in the
same run: a health check for the SDK and the stubs, a static file for HTTP, `--version` for the command.
"""

import http.client
import subprocess
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from statistics import median

import polars as pl
from google.protobuf import json_format
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from benchmarks import large_log
from benchmarks.features import Feature, features
from taskrec_client import Client
from taskrec_client.v1 import gateway_pb2_grpc, ingestion_pb2_grpc, mining_pb2_grpc, prediction_pb2_grpc
from tests.processes import TASKREC, Server, channel_to, five_servers, free_address

SIZES = {"small": 1000, "large": 100_000}
SECONDS = 0.5
"""A feature is repeated for about this long."""


def milliseconds(call: Callable[[int], object]) -> float:
    """`call` gets a number that it never had before, so that it can avoid every cache."""
    times: list[float] = []
    while sum(times) < SECONDS:
        started = time.perf_counter()
        call(next(_rounds))
        times.append(time.perf_counter() - started)
    return 1000 * median(times)


_rounds = count()


class Interfaces:
    def __init__(self, address: str, http_address: str) -> None:
        self.address, self.client, channel = address, Client(address, timeout=600), channel_to(address)
        self.http = http.client.HTTPConnection(http_address)
        stubs = (
            gateway_pb2_grpc.GatewayServiceStub,
            ingestion_pb2_grpc.IngestionServiceStub,
            mining_pb2_grpc.MiningServiceStub,
            prediction_pb2_grpc.PredictionServiceStub,
        )
        self.methods = {name: method for stub in stubs for name, method in vars(stub(channel)).items()}
        health = HealthStub(channel)
        check = milliseconds(lambda _: health.Check(HealthCheckRequest()))
        self.floors = {
            "SDK": check,
            "stubs": check,
            "HTTP": milliseconds(lambda _: self.fetch("GET", "/")),
            "command": milliseconds(lambda _: self.run("--version")),
        }

    def fetch(self, method: str, path: str, body: str | None = None) -> None:
        self.http.request(method, path, body, {"content-type": "application/json"})
        response = self.http.getresponse()
        text = response.read()
        assert response.status == 200, text

    def run(self, *arguments: object) -> None:
        done = subprocess.run([TASKREC, *map(str, arguments)], check=False, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def row(self, name: str, feature: Feature) -> None:
        calls = {"SDK": feature.sdk and (lambda number: feature.sdk(self.client, number))}
        if feature.request:
            method = type(feature.request(0)).__name__.removesuffix("Request")
            calls["stubs"] = lambda number: self.methods[method](feature.request(number))
            calls["HTTP"] = lambda number: self.fetch(
                "POST", f"/v1/{method}", json_format.MessageToJson(feature.request(number), indent=None)
            )
        if feature.command:
            calls["command"] = lambda number: self.run(*feature.command(number), "--server", self.address)
        cells = []
        for interface, floor in self.floors.items():
            self.http.close()  # The server closes an idle connection.
            call = calls.get(interface)
            cells.append(f"{(took := milliseconds(call)):,.1f} ({took / floor:,.1f}x)" if call else "")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def measure(folder: Path, sessions: int) -> None:
    large_log.write_log(folder, sessions, seed=1)
    events, http_address = pl.read_parquet(folder / "events.parquet"), free_address()
    table = features(events, folder)
    with Server(folder / "data", http=http_address) as server:
        interfaces = Interfaces(server.address, http_address)
        print(f"\n{sessions:,} sessions, {len(events):,} events\n")
        print(
            "| Feature |",
            " | ".join(f"{name}, floor {floor:.2f}" for name, floor in interfaces.floors.items()),
            "|",
        )
        print("|---" * 5 + "|")
        client = interfaces.client
        client.set_directory(dict(pl.read_csv(folder / "directory.csv").iter_rows()))
        client.ingest(events)
        client.train().wait()
        for name, feature in table.items():
            interfaces.row(name, feature)
        job = client.train()
        interfaces.row("recommend, during a training", table["recommend"])
        job.cancel()
    with five_servers(folder / "data") as servers, Client(servers["gateway"].address) as client:
        for name in ("recommend", "recommend, stored session"):
            took = milliseconds(lambda number, name=name: table[name].sdk(client, number))
            print(f"| {name}, five processes | {took:.1f} ({took / interfaces.floors['SDK']:.1f}x) | | | |")


if __name__ == "__main__":
    for sessions in SIZES.values():
        with tempfile.TemporaryDirectory() as name:
            measure(Path(name), sessions)
