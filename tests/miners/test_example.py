import subprocess
import sys

import pytest

from taskrec_client import Client
from tests.processes import Server


@pytest.mark.slow
def test_the_example_installs_and_trains_through_the_gateway(example, tmp_path):
    site = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, example], check=True
    )
    events = [
        {"user_id": user, "session_id": "s", "url": f"https://{site_name}.example.org/"}
        for user in ("u1", "u2", "u3")
        for site_name in ("films", "shop")
    ]
    with Server(tmp_path / "data", env={"PYTHONPATH": str(site)}) as server, Client(server.address) as client:
        client.set_directory({"films.example.org": "videos", "shop.example.org": "e-commerce"})
        client.ingest(events)
        client.train(miner="spade").wait()
        assert [(list(task.demands), task.support) for task in client.tasks()] == [
            (["videos", "e-commerce"], 3)
        ]
