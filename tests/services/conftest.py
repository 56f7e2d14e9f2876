import pytest

from tests.services.support import Condor


@pytest.fixture
def condor(shared_pool, tmp_path):
    """The module's pool with an empty queue, and a submit folder of this test's own."""
    condor = Condor(shared_pool, tmp_path)
    yield condor
    condor.clear()


@pytest.fixture
def fresh(pool):
    """A pool of this test's own, not yet up."""
    return Condor(pool)
