import pytest

from tests.container.wire import path_of


@pytest.fixture
def counter(wire):
    return path_of(wire.counter(start=7))
