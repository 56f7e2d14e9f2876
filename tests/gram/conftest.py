import pytest

from tests.gram.support import Desk, Files


@pytest.fixture
def desk(embedded_pool):
    return Desk(embedded_pool)


@pytest.fixture
def files():
    server = Files()
    yield server
    server.close()
