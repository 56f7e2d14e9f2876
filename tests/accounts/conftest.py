import os
import sys
import tempfile
from pathlib import Path

import pytest

from tests.accounts.support import ALICE, BOB, MultiUserPool, installation


@pytest.fixture(scope="session")
def make_pool():
    if os.geteuid() != 0 or sys.platform != "linux":
        pytest.skip("needs root on Linux, to run jobs under other ids")
    # Not under pytest's own folder, which other accounts cannot enter.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o755)
        python = installation(Path(name))
        yield lambda: MultiUserPool(Path(tempfile.mkdtemp(dir=name)), *python)


@pytest.fixture(scope="module")
def site(make_pool):
    """Up for a whole module."""
    pool = make_pool()
    yield pool.up("--slots", 4)
    pool.close()


@pytest.fixture
def new_site(make_pool):
    """Not yet up."""
    yield (pool := make_pool())
    pool.close()


@pytest.fixture
def alice(site):
    return site.person("alice", ALICE)


@pytest.fixture
def bob(site):
    return site.person("bob", BOB)
