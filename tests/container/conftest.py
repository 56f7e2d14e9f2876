import shutil
from pathlib import Path

import pytest

from tests.container.wire import SERVICES, Wire
from tests.pool import Pool

ENTRY_POINTS = """
[gridcontainer.services]
CounterFactory = sample.counters:CounterFactory
Club = sample.club:Club
Shelf = sample.shelf:Shelf
Unfinished = sample.counters:Unfinished
Missing = sample.missing:Missing
"""


@pytest.fixture(scope="session")
def site_packages(tmp_path_factory):
    """The sample services, as an installer would leave them."""
    folder = tmp_path_factory.mktemp("site-packages")
    shutil.copytree(Path(__file__).with_name("sample"), folder / "sample")
    (info := folder / "sample-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    return folder


def _with_sample(pool, site_packages):
    pool.environment["PYTHONPATH"] = str(site_packages)
    pool.configure(SERVICES)
    return pool


@pytest.fixture
def own(pool, site_packages, monkeypatch):
    """A home of the test's own, set up for the sample services, with no container up yet."""
    monkeypatch.setenv("PYTHONPATH", str(site_packages))
    return Wire(_with_sample(pool, site_packages))


@pytest.fixture(scope="session")
def wire(tmp_path_factory, site_packages):
    """One container with the sample services, for every test that need not stop it."""
    pool = _with_sample(Pool(tmp_path_factory.mktemp("container")), site_packages)
    yield Wire(pool.up())
    pool.close()
