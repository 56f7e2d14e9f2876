import contextlib

import pytest

from tests.services.support import Condor
from tests.universes.support import Web


@pytest.fixture
def condor(worker, tmp_path):
    """The module's `worker` with an empty queue, and a submit folder of this test's own."""
    condor = Condor(worker, tmp_path)
    yield condor
    condor.clear()


@pytest.fixture
def web():
    with contextlib.closing(Web()) as server:
        yield server
