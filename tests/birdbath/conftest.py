import pytest

from tests.birdbath.support import Schedd, connect
from tests.pool import Pool


@pytest.fixture(scope="package")
def pool(tmp_path_factory):
    """One for all these tests, so each looks only at its own jobs."""
    pool = Pool(tmp_path_factory.mktemp("birdbath"))
    yield pool.up("--slots", 4)
    pool.close()


@pytest.fixture(scope="package")
def schedd(pool):
    return Schedd(pool.url, pool.token)


@pytest.fixture(scope="package")
def collector(pool):
    return connect(pool.url, pool.token, "collector")
