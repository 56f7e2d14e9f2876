from functools import cache

import pytest

from tests.birdbath.support import Schedd, connect
from tests.contract.conftest import condor, fresh

__all__ = ["condor", "fresh"]

_schedd, _connect = cache(Schedd), cache(connect)


@pytest.fixture
def schedd(condor):
    """On each engine. Other tests share the pool, so each looks only at its own jobs."""
    return _schedd(condor.pool.url, condor.pool.token)


@pytest.fixture
def collector(engine_pool):
    return _connect(engine_pool.url, engine_pool.token, "collector")
