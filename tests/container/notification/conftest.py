import pytest

from tests.container.notification.support import Subscriber
from tests.container.wire import path_of


@pytest.fixture
def subscriber(wire):
    subscriber = Subscriber(wire)
    yield subscriber
    subscriber.close()


@pytest.fixture
def counter(wire):
    return path_of(wire.counter())
