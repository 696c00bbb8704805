import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.cluster


def test_the_storage_tests_pass_unchanged_on_postgresql_and_s3(settings):
    stores = {f"TEST_{name}": settings[f"TASKREC_{name}"] for name in ("DATABASE_URL", "FILES_URL")}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/storage"]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | stores, check=True)
