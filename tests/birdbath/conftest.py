from contextlib import closing
from functools import cache

import pytest

from tests.birdbath.support import Schedd, connect
from tests.contract.conftest import condor, fresh
from tests.htcondor.front import Front
from tests.htcondor.site import SERVICE

__all__ = ["condor", "fresh"]

_schedd, _connect = cache(Schedd), cache(connect)


@pytest.fixture
def schedd(condor):
    """On each engine. Other tests share the pool, so each looks only at its own jobs."""
    return _schedd(condor.pool.url, condor.pool.token)


@pytest.fixture
def collector(engine_pool):
    return _connect(engine_pool.url, engine_pool.token, "collector")


@pytest.fixture
def open_collector(engine, request):
    """One that takes ads, which HTCondor refuses to the usual token."""
    if engine == "embedded":
        yield request.getfixturevalue("collector")
        return
    site = request.getfixturevalue("htcondor_site")
    token = site.token_for(SERVICE, "READ", "WRITE", "DAEMON", "ADVERTISE_MASTER", "ADVERTISE_SCHEDD")
    with closing(Front(site, token=str(token))) as front:
        yield connect(front.up().url, front.token, "collector")
