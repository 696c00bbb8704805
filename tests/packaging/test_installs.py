"""Each distribution is installed as a user would: outside the checkout, and with no pins."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from taskrec.demo import DIRECTORY, SESSION, generate_events
from taskrec_client import Client
from tests.processes import environment

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    ended = subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def new_environment(folder):
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    return folder / "venv/bin"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Both ways of installing taskrec share it, so that the dependencies are fetched once."""
    return new_environment(tmp_path_factory.mktemp("product"))


@pytest.fixture(scope="module")
def address(one_process):
    with Client(one_process, "packaging") as client:
        client.set_directory(DIRECTORY)
        client.ingest(generate_events(300))
        client.train().wait()
    return one_process


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_install(programs, tmp_path, source):
    run(programs / "pip", "uninstall", "--yes", "taskrec", cwd=tmp_path)
    if source == "wheel":
        run(programs / "pip", "wheel", "--no-deps", ROOT, cwd=tmp_path)
    wanted = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(programs / "pip", "install", wanted, cwd=tmp_path)
    assert "taskrec-client" not in run(programs / "pip", "list", cwd=tmp_path).replace("_", "-")
    assert "flights → hotels → car-hire" in run(programs / "taskrec", "demo", cwd=tmp_path)


def test_the_sdk_installs_alone_and_is_typed(address, tmp_path):
    programs = new_environment(tmp_path)
    run(programs / "pip", "install", ROOT / "clients/python", cwd=tmp_path)
    installed = run(programs / "pip", "freeze", cwd=tmp_path).lower().replace("_", "-").splitlines()
    assert {line.replace("==", " ").split()[0] for line in installed} <= {
        "googleapis-common-protos",
        "grpcio",
        "protobuf",
        "taskrec-client",
        "typing-extensions",
    }
    script = f"""
from taskrec_client import AsyncClient, Client

client = Client({address!r}, "packaging")
client.ingest([{{"session_id": "alone", "url": {SESSION[0]!r}}}])
print(client.recommend(session_id="alone").demands[0].demand)

def tasks() -> list[int]:
    client.recommend(strategy="best")  # type: ignore[arg-type]
    return [task.support for task in client.tasks()]

async def train(client: AsyncClient) -> int:
    return (await (await client.train(miner="spam")).wait()).version
"""
    (tmp_path / "backend.py").write_text(script)
    assert run(programs / "python", "backend.py", cwd=tmp_path) == "hotels\n"
    run(
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--python-executable",
        programs / "python",
        "backend.py",
        cwd=tmp_path,
    )


def test_node_calls_through_generated_stubs(address, tmp_path):
    shutil.copytree(ROOT / "protos", tmp_path / "protos")
    folder = shutil.copytree(
        ROOT / "clients/node", tmp_path / "clients/node", ignore=shutil.ignore_patterns("node_modules")
    )
    run("npm", "install", "--no-audit", "--no-fund", cwd=folder)
    run("npm", "run", "generate", cwd=folder)
    lines = run("node", "recommend.js", address, "packaging", *SESSION, cwd=folder).splitlines()
    with Client(address, "packaging") as client:
        assert lines == [f"{link.demand} {link.url}" for link in client.recommend(SESSION, k=3).links] != []
