import pytest

from tests.htcondor.front import Front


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
