import pytest

from gridcontainer.security import account_name
from tests.pool import ROOT, Pool
from tests.security.support import Site

CONFIGURATION = f"""
[container]
extra_services = ["{{counter}}:Counter"]

[tls]  # With no certificate, this only deploys the services that come with TLS.

[accounts]
shared = "{account_name()}"

[grid.managers]
fork = true

[access.portals]
"portal@example.org" = ["alice@example.org", "*@guests.example.org"]
"""


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """A pool with several users, whose jobs share its account."""
    pool = Pool(tmp_path_factory.mktemp("site"))
    pool.configure(CONFIGURATION.format(counter=ROOT / "examples/counter/counter.py"))
    yield Site(pool.up("--slots", 4))
    pool.close()
