from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("taskrec", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("taskrec")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the outside data in ../shared")
    return folder
