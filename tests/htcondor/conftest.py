import contextlib

import pytest

from tests.contract.support import Submitter
from tests.htcondor.front import Front
from tests.htcondor.site import Site


@pytest.fixture
def fronts():
    """Makes containers, not yet up, each in front of the site that it is given."""
    made = []

    def make(site, toml="", **keys):
        made.append(Front(site, toml, **keys))
        return made[-1]

    yield make
    for front in made:
        front.close()


@pytest.fixture
def alone():
    """Makes a site for this test alone, and gives the home's view of a container for it, not yet up."""
    with contextlib.ExitStack() as stack:

        def make(settings="", toml="", keys=None, **options):
            site = stack.enter_context(Site(settings, **{"slots": 2, **options}))
            return Submitter(stack.enter_context(contextlib.closing(Front(site, toml, **(keys or {})))))

        yield make


@pytest.fixture
def shared(htcondor_pool):
    """The home's view of the container that tests share, with an empty queue."""
    yield (condor := Submitter(htcondor_pool))
    condor.clear()
