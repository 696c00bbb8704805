"""These tests run on SQLite and a local folder, or on the servers that two variables name.

TEST_DATABASE_URL is a PostgreSQL server on which each test may create a database, and TEST_FILES_URL is
a folder, such as s3://bucket/prefix?endpoint_override=..., in which each may create one.
"""

import os
from urllib.parse import urlsplit
from uuid import uuid4

import pytest
from sqlalchemy import make_url

from taskrec.ingestion import spill
from taskrec.storage import history
from taskrec.storage.database import Database
from taskrec.storage.stores import Stores
from tests.storage.caller import Caller


def administer(url, command):
    server = Database(url)
    with server.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql(command)
    server.close()


@pytest.fixture
def location(tmp_path):
    """The arguments of `Stores.open` for empty stores."""
    name, database_url, files_url = f"test{uuid4().hex}", "", ""
    if server := os.environ.get("TEST_DATABASE_URL"):
        administer(server, f"CREATE DATABASE {name}")
        database_url = make_url(server).set(database=name).render_as_string(hide_password=False)
    if folder := os.environ.get("TEST_FILES_URL"):
        parts = urlsplit(folder)
        files_url = parts._replace(path=f"{parts.path.rstrip('/')}/{name}").geturl()
    yield str(tmp_path / "data"), database_url, files_url
    if server:
        administer(server, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def stores(location):
    opened = Stores.open(*location)
    yield opened
    opened.close()


@pytest.fixture
def caller(stores):
    return Caller(stores)


@pytest.fixture
def elsewhere(tmp_path):
    """A caller of another installation."""
    opened = Stores.open(tmp_path / "elsewhere")
    yield Caller(opened)
    opened.close()


@pytest.fixture
def small_files(monkeypatch):
    """Makes a few thousand events spill, split and merge as tens of millions would."""
    monkeypatch.setattr(history, "FILE_ROWS", 1000)
    monkeypatch.setattr(history, "GROUP_ROWS", 64)
    monkeypatch.setattr(spill, "BUFFER_ROWS", 500)
