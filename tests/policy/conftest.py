import contextlib

import pytest

from gridcontainer.security import account_name
from tests.pool import Pool
from tests.services.conftest import fresh, subscriber
from tests.services.support import Condor

__all__ = ["fresh", "subscriber"]

SITE = """
    PERIODIC_EXPR_INTERVAL = 1
    SYSTEM_PERIODIC_HOLD_NAMES = Size
    SYSTEM_PERIODIC_HOLD_Size = Size > 10
    SYSTEM_PERIODIC_HOLD_Size_REASON = strcat("size ", Size)
    SYSTEM_PERIODIC_HOLD_Size_SUBCODE = 4
    SYSTEM_PERIODIC_RELEASE = HoldReasonCode == 26 && Size <= 10 || Pardoned && time() > QDate + 1
    SYSTEM_PERIODIC_REMOVE = Size > 100 && JobStatus == 5
    WANT_SUSPEND = true
    SUSPEND = TARGET.Naps =?= true && time() - JobStart < 3
    CONTINUE = time() - JobStart >= 3
    POLLING_INTERVAL = 1
"""


@pytest.fixture(scope="package")
def ruled_pool(tmp_path_factory):
    with contextlib.closing(Pool(tmp_path_factory.mktemp("policy"))) as pool:
        pool.configure(f'[accounts]\nshared = "{account_name()}"')
        yield pool.up("--slots", 8, "--policy", pool.write("site.conf", SITE))


@pytest.fixture
def condor(ruled_pool, tmp_path):
    condor = Condor(ruled_pool, tmp_path)
    yield condor
    condor.clear()
