"""Times `taskrec import` on the proxy log, and on every format at ten times its sample's size.

    python -m benchmarks.formats ../shared/data

The peer is a process in which Polars reads the same table and writes it as Parquet.
"""

import gzip
import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import polars as pl

from benchmarks.scale import measured
from tests.processes import TASKREC

TIMES = 10
ROUNDS = 3
PEER = "import sys, polars as pl; pl.{}(sys.argv[1]).write_parquet(sys.argv[2])"
READERS = {".gz": "read_csv", ".csv": "read_csv", ".jsonl": "read_ndjson", ".parquet": "read_parquet"}
VISITS = {
    "chrome": ("visits", "url, visit_time, transition"),
    "firefox": ("moz_historyvisits", "place_id, visit_date, visit_type"),
    "safari": ("history_visits", "history_item, visit_time"),
}


def enlarged(data: Path, folder: Path) -> list[Path]:
    train = pl.read_csv(data / "campus/train.csv.gz")
    table = pl.concat(train.with_columns(pl.col("user_id") + f"-{copy}") for copy in range(TIMES))
    table.write_csv(folder / "table.csv")
    table.write_csv(folder / "table.tsv", separator="\t")
    table.write_ndjson(folder / "table.jsonl")
    table.write_json(folder / "table.json")
    table.write_parquet(folder / "table.parquet")
    (folder / "access.log").write_bytes(
        gzip.decompress((data / "formats/access.log.gz").read_bytes()) * TIMES
    )
    takeout = json.loads((data / "formats/BrowserHistory.json").read_bytes())
    (folder / "takeout.json").write_text(json.dumps({key: rows * TIMES for key, rows in takeout.items()}))
    for browser, (visits, columns) in VISITS.items():
        path = shutil.copyfile(data / f"formats/{browser}.sqlite", folder / f"{browser}.sqlite")
        with closing(sqlite3.connect(path)) as database, database:
            copies = ",".join(f"({copy})" for copy in range(1, TIMES))
            database.execute(
                f"INSERT INTO {visits} ({columns}) SELECT {columns} FROM {visits}, (VALUES {copies})"
            )
    return sorted(folder.iterdir())


def best(*command: object) -> dict[str, float]:
    """The fastest of some runs. Each gets a new path as its last argument."""
    with tempfile.TemporaryDirectory() as folder:
        runs = [measured(*map(str, command), Path(folder, str(number))) for number in range(ROUNDS)]
    return min(runs, key=lambda run: run["seconds"])


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for path in [data / "campus/proxy-log.csv.gz", *enlarged(data, Path(folder))]:
            site = ["--site", "example.org"] if path.suffix == ".log" else []
            figures = best(TASKREC, "import", path, *site, "--data-dir")
            if reader := READERS.get(path.suffix):
                peer = best(sys.executable, "-c", PEER.format(reader), path)["seconds"]
                figures |= {"peer_seconds": peer, "ratio": round(figures["seconds"] / peer, 1)}
            print(
                json.dumps({"file": path.name, "mib": round(path.stat().st_size / 2**20, 1), **figures}),
                flush=True,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
