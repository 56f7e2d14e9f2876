import pytest

from tests.container.notification.support import Subscriber
from tests.container.wire import Wire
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


@pytest.fixture
def subscriber(condor):
    subscriber = Subscriber(Wire(condor.pool))
    yield subscriber
    subscriber.close()
