import os
import re
from pathlib import Path

import pytest

from taskrec.errors import InvalidArgumentError
from taskrec.settings import Settings, load_settings


@pytest.fixture(autouse=True)
def _no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("TASKREC_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def config(tmp_path):
    return tmp_path / "taskrec.toml"


def test_flags_override_variables_which_override_the_file(config, monkeypatch):
    config.write_text('workers = 2\nthreads = 2\njob_slots = 2\ndata_dir = ""\n')
    monkeypatch.setenv("TASKREC_THREADS", "3")
    monkeypatch.setenv("TASKREC_JOB_SLOTS", "3")
    monkeypatch.setenv("TASKREC_WORKERS", "")
    settings = load_settings(config, job_slots=4, threads=None)
    assert (settings.workers, settings.threads, settings.job_slots, settings.keep_versions) == (2, 3, 4, 5)
    assert settings.data_dir == Path("taskrec-data")


def test_a_file_saved_on_windows_can_be_named_by_a_variable(config, monkeypatch):
    config.write_bytes(b'\xef\xbb\xbfprediction = "a:1, b:2"\r\n')
    monkeypatch.setenv("TASKREC_CONFIG", str(config))
    monkeypatch.setenv("TASKREC_API_KEY", "belongs to the command")
    assert load_settings().prediction == "a:1,b:2"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("worker = 2", "worker: is not a setting; did you mean workers?"),
        ("[server]\nworkers = 2", "server: is not a setting"),
        ("workers = 0", "workers: input should be greater than or equal to 1"),
        ('listen = "50051"', "listen: must be HOST:PORT"),
        ('mining = "http://a:1"', "mining: must be HOST:PORT"),
        ('tls_cert = "absent.pem"', "tls_cert: path does not point to a file"),
        ("workers: 2", "is not TOML"),
    ],
)
def test_a_bad_file_gets_one_line_that_names_the_cause(config, text, message):
    config.write_text(text)
    with pytest.raises(InvalidArgumentError, match=re.escape(message)) as refusal:
        load_settings(config)
    assert "\n" not in str(refusal.value)


def test_an_unknown_variable_is_an_error(monkeypatch):
    monkeypatch.setenv("TASKREC_DATADIR", "x")
    with pytest.raises(InvalidArgumentError, match=r"TASKREC_DATADIR: .* did you mean data_dir"):
        load_settings()


def test_only_loading_reads_the_environment(monkeypatch):
    monkeypatch.setenv("TASKREC_DATABASE_URL", "postgresql://live/db")
    assert (Settings().database_url, load_settings().database_url) == ("", "postgresql://live/db")


def test_secrets_never_print():
    settings = Settings(
        database_url="postgresql://u:hush@h/d", files_url="s3://u:hush@b", service_key="hush" * 6
    )
    with pytest.raises(InvalidArgumentError, match="service_key: must be at least 24") as refusal:
        load_settings(service_key="hush")
    assert "hush" not in f"{settings} {settings!r} {refusal.value}"


def test_the_guide_lists_every_setting():
    guide = (Path(__file__).parents[2] / "docs" / "operating.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in guide] == []
