import pytest

from gridcontainer.messages.core import ReloadConfiguration
from gridcontainer.security import account_name
from tests.overload.support import Crowd
from tests.pool import Pool
from tests.security.support import Site


@pytest.fixture(scope="package")
def running(tmp_path_factory):
    pool = Pool(tmp_path_factory.mktemp("overload"))
    pool.configure(f'[accounts]\nshared = "{account_name()}"')
    yield Site(pool.up("--slots", 2))
    pool.close()


@pytest.fixture
def site(running):
    yield running
    running.home.condor.clear()


@pytest.fixture
def configure(site):
    """The running container takes the settings up, and restarts no service for them."""

    def apply(toml):
        site.pool.configure(f'[accounts]\nshared = "{account_name()}"\n{toml}')
        assert site.pool.client.call("Master", ReloadConfiguration()).restarted_services == ()

    yield apply
    apply("")


@pytest.fixture
def crowd(site, configure):
    crowd = Crowd(site.pool)
    yield crowd
    crowd.close()
