"""Imports and trains on a generated log through the command, then serves the model.

    python -m benchmarks.scale FOLDER --sessions 10000000 [--robot] [--hot-page]

Prints the time and the peak memory of each step, counting all of its processes. Linux only.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import polars as pl
import psutil

from benchmarks.large_log import PLANTED_TASKS
from taskrec_client import Client
from tests.processes import TASKREC, Server

REQUESTS = 3000


def measured(*command: str | Path) -> dict[str, float]:
    started, peak = time.monotonic(), 0
    process = psutil.Popen(command, stdout=sys.stderr)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(
                peak, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)])
            )
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{command[1]} failed")
    return {"seconds": round(time.monotonic() - started, 2), "peak_mib": peak >> 20}


def requests_from(log: Path) -> list[dict[str, object]]:
    """Sessions of the log itself, so that users and pages are known and each request does its full work."""
    events = pl.scan_parquet(log).head(200_000).collect()
    sessions = events.group_by("user_id", "session_id", maintain_order=True).agg(urls="url")
    return sessions.select("user_id", pl.col("urls").list.head(50)).sample(REQUESTS, seed=0).to_dicts()


def served(data: Path, log: Path) -> dict[str, object]:
    requests, started = requests_from(log), time.monotonic()
    with Server(data) as server, Client(server.address) as client:
        loading, process = time.monotonic() - started, psutil.Process(server.process.pid)
        before = sum(process.cpu_times()[:2])
        for request in requests:
            client.recommend(**request)
        cpu = sum(process.cpu_times()[:2]) - before
        summary = client.version().summary
        return {
            "server_start_seconds": round(loading, 1),
            "request_cpu_ms": round(1000 * cpu / len(requests), 2),
            "planted_tasks_found": sum(
                any(tuple(task.demands) == planted for task in client.tasks(holding=planted))
                for planted in PLANTED_TASKS
            ),
            "planted_tasks": len(PLANTED_TASKS),
            **{
                name: getattr(summary, name)
                for name in ("events", "sessions", "sites", "links", "size_bytes")
            },
            "stages": {stage.name: round(stage.seconds, 1) for stage in summary.stages},
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="gets the log and the data folder")
    arguments, generator_flags = parser.parse_known_args()
    log, data = arguments.folder / "events.parquet", arguments.folder / "data"
    if data.exists():
        parser.error(f"{data} exists: name a new folder")
    if not log.exists():
        subprocess.run(
            [sys.executable, "-m", "benchmarks.large_log", arguments.folder, *generator_flags], check=True
        )
    measured(TASKREC, "directory", "import", arguments.folder / "directory.csv", "--data-dir", data)
    for step in ("import", log), ("train",):
        print(json.dumps({step[0]: measured(TASKREC, *step, "--data-dir", data)}), flush=True)
    print(json.dumps(served(data, log), indent=1))


if __name__ == "__main__":
    main()
