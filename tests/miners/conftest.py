import runpy
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def example():
    return Path(__file__).parents[2] / "plugins/example"


@pytest.fixture(scope="session")
def spade(example):
    """The class of the example's miner."""
    return runpy.run_path(str(example / "taskrec_spade.py"))["Spade"]
