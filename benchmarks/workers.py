"""Measures the throughput of several workers against that of one.

    python -m benchmarks.workers [--workers 2] [--seconds 10]

The load comes from one thread that sends requests encoded beforehand and decodes no answer. It still needs
part of a core, so `load_cores` is printed too: the ratio is fair only with a core to spare.
"""

import argparse
import asyncio
import json
import os
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle

import grpc

from taskrec.demo.log import generate_events
from taskrec.v1.gateway_pb2 import RecommendRequest
from taskrec_client import Client
from tests.processes import Server

# The kernel deals connections to workers by a hash, so it takes many for the shares to be even.
CONNECTIONS = 32
OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]


async def ask(address: str, requests: Iterator[bytes], until: float) -> int:
    async with grpc.aio.insecure_channel(address, OPTIONS) as channel:
        recommend, answered = channel.unary_unary("/taskrec.v1.GatewayService/Recommend"), 0
        while time.monotonic() < until:
            await recommend(next(requests))
            answered += 1
        return answered


async def throughput(address: str, requests: Iterator[bytes], seconds: float) -> dict[str, float]:
    started, cpu = time.monotonic(), time.process_time()
    answered = await asyncio.gather(*(ask(address, requests, started + seconds) for _ in range(CONNECTIONS)))
    elapsed = time.monotonic() - started
    return {
        "calls_per_second": round(sum(answered) / elapsed),
        "load_cores": round((time.process_time() - cpu) / elapsed, 2),
    }


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=10)
    options, events = parser.parse_args(), generate_events()
    urls = [event["url"] for event in events]
    requests = cycle(
        [
            RecommendRequest(urls=urls[at : at + 1 + at % 6], user_id=event["user_id"]).SerializeToString()
            for at, event in enumerate(events)
        ]
    )
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        for workers in (1, options.workers):
            with Server(folder, workers=workers) as server, Client(server.address) as client:
                if not runs:
                    client.ingest(events)
                    client.train().wait()
                await throughput(server.address, requests, options.seconds / 5)
                runs.append(
                    {"workers": workers} | await throughput(server.address, requests, options.seconds)
                )
    ratio = runs[1]["calls_per_second"] / runs[0]["calls_per_second"]
    print(json.dumps({"ratio": round(ratio, 2), "cores": os.cpu_count(), "runs": runs}))


if __name__ == "__main__":
    asyncio.run(main())
