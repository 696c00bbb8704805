import os
import subprocess
import sys
from pathlib import Path

import pytest
import trustme

from taskrec import cli
from taskrec.cli.output import table
from tests.processes import TASKREC, Server, free_address

HEAVY = {"grpc", "polars", "pyarrow", "sqlalchemy", "taskrec.server", "taskrec_client"}


@pytest.mark.parametrize("words", [["--help"], ["mine", "clicks.txt", "--min-support", "1"]])
def test_help_and_mine_load_no_server_code(words):
    Path("clicks.txt").write_text("a b\n")
    script = f"import sys, taskrec.cli; assert taskrec.cli.main({words}) == 0; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert not HEAVY & set(modules.split())


def test_every_command_has_help(run):
    for name in (name for group in cli.COMMANDS.values() for name in group):
        assert f"taskrec {name}" in run(name, "--help").out
    assert run("--version").out.startswith("taskrec 0.")


def test_a_mistake_is_one_line(refusal):
    assert "'train'" in refusal("tain", status=2)
    assert "--max-gap" in refusal("train", "--max-gap", "9" * 20, status=2)
    assert "NAME=VALUE" in refusal("train", "--option", "fast")
    assert "HOST:PORT" in refusal("tasks", "--server", "nowhere")
    assert "cannot reach" in refusal("tasks", "--server", free_address())
    assert "one of them" in refusal("tasks", "--server", free_address(), "--data-dir", ".")
    assert "utf-8" in refusal("recommend", "https://a.example/\udcff")


def test_text_is_never_markup_or_an_escape(refusal, capsys, monkeypatch):
    assert "[/red]\\x1b[2J" in refusal("import", "[/red]\x1b[2J")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    table(["[/b]"], [["[bold]:smile:\x1b[2J\n"]])
    printed = capsys.readouterr().out
    assert "[/b]" in printed
    assert "[bold]:smile:\\x1b[2J\\n" in printed


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize("words", [["--version"], ["export"]])
def test_a_closed_pipe_is_silent(words):
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([sys.executable, "-m", "taskrec", *words], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (1, b"")


def test_a_served_folder_names_its_server_which_takes_a_key_and_mutual_tls(run, refusal, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("me.pem")
    key = run("keys", "create", "--scope", "admin", "--json").json["secret"]
    with Server("taskrec-data", tls_cert="me.pem", tls_key="me.pem", tls_client_ca="ca.pem") as server:
        assert f"--server {server.address}" in refusal("datasets")
        flags = f"--server {server.address} --tls-ca ca.pem --tls-cert me.pem --tls-key me.pem".split()
        assert "key" in refusal("datasets", *flags)
        monkeypatch.setenv("TASKREC_API_KEY", key)
        assert "cannot reach" in refusal("datasets", *flags[:4])
        assert run("datasets", *flags, "--json").json["datasets"] == []


@pytest.mark.slow
def test_campus_loads_trains_and_answers(shared):
    def taskrec(*words):
        return subprocess.run([TASKREC, *words], capture_output=True, text=True, check=True).stdout

    campus = shared / "data/campus"
    assert " 0 rejected" in taskrec("import", campus / "train.csv.gz")
    taskrec("directory", "import", campus / "directory.csv")
    assert "Version 1 is live" in taskrec("train")
    assert taskrec("recommend", "https://www.youtube.com/", "--level", "link").count("://") == 10
