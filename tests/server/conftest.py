import shutil
import sqlite3
from contextlib import closing

import pytest

from taskrec.demo.log import generate_events
from taskrec_client import Client


@pytest.fixture(scope="session")
def events():
    return generate_events(300)


@pytest.fixture(scope="session")
def trained(five_processes, events):
    """The SDK on the dataset `served` of the five processes, which has a live model."""
    with Client(five_processes["gateway"].address, "served") as client:
        client.ingest(events)
        client.train().wait()
        yield client


@pytest.fixture(scope="session")
def trained_folder(trained, five_processes, tmp_path_factory):
    """Makes a copy of that folder, which spares a server of its own the training."""

    def copy():
        source, folder = five_processes["gateway"].data_dir, tmp_path_factory.mktemp("copy")
        with (
            closing(sqlite3.connect(source / "taskrec.db")) as original,
            closing(sqlite3.connect(folder / "taskrec.db")) as database,
        ):
            original.backup(database)
        shutil.copytree(source / "files", folder / "files")
        return folder

    return copy
