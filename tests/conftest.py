import pytest

from tests.pool import Pool


@pytest.fixture
def pool(tmp_path):
    """A fresh home with no container up yet."""
    pool = Pool(tmp_path)
    yield pool
    pool.close()


@pytest.fixture(scope="module")
def shared_pool(tmp_path_factory):
    """A container with four CPUs, up for a whole module."""
    pool = Pool(tmp_path_factory.mktemp("pool"))
    yield pool.up("--slots", 4)
    pool.close()
