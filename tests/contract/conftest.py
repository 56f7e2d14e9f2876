"""What both engines promise, asked only through the published operations and the command."""

import pytest

from tests.contract.support import Submitter, User
from tests.htcondor.site import ALICE, BOB
from tests.services.conftest import subscriber

__all__ = ["subscriber"]


@pytest.fixture
def condor(engine_pool):
    """The engine's shared pool with an empty queue, and a submit folder of this test's own."""
    yield (condor := Submitter(engine_pool))
    condor.clear()


@pytest.fixture
def alice(condor):
    with User(condor.pool, ALICE) as user:
        yield user


@pytest.fixture
def bob(condor):
    with User(condor.pool, BOB) as user:
        yield user


@pytest.fixture
def fresh(own_pool):
    """A pool of this test's own, not yet up."""
    return Submitter(own_pool(2))
