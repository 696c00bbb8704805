import json
import os
import shutil
import subprocess
from dataclasses import dataclass

import pytest
import structlog

from taskrec.cli import main
from tests.processes import TASKREC, environment


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def empty_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("TASKREC_")]:
        monkeypatch.delenv(name)
    yield
    structlog.reset_defaults()  # The command pointed the logs at this test's stderr.


@pytest.fixture
def run(capsys):
    """Runs the command in this process, and checks its status."""

    def run(*words, status=0):
        result = Result(main([str(word) for word in words]), *capsys.readouterr())
        assert result.status == status, result
        return result

    return run


@pytest.fixture
def refusal(run):
    """The one line of a command that fails."""

    def refusal(*words, status=1):
        result = run(*words, status=status)
        assert not result.out
        (line,) = result.err.splitlines()
        assert line.startswith("error: ")
        assert "unexpected " not in line[:20]
        return line

    return refusal


@pytest.fixture(params=["folder", "server"])
def place(request, tmp_path, monkeypatch):
    """Has commands work on an empty dataset, in a folder and then on a server."""
    if request.param == "server":
        monkeypatch.setenv("TASKREC_SERVER", request.getfixturevalue("one_process"))
        monkeypatch.setenv("TASKREC_DATASET", f"cli-{tmp_path.name}")


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    """The folder that the demo kept, and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    command = [TASKREC, "demo", "--data-dir", folder]
    return folder, subprocess.run(
        command, env=environment(), capture_output=True, text=True, check=True
    ).stdout


@pytest.fixture
def trained(demo_run, monkeypatch, empty_shell):
    """Has commands work on a copy of the demo's folder."""
    shutil.copytree(demo_run[0], "taskrec-data")
    monkeypatch.setenv("TASKREC_DATASET", "demo")
