import pytest

from gridcontainer.testing import Sandbox
from tests.authoring.library import Depot, Library


@pytest.fixture
def sandbox(gridcontainer_sandbox):
    return gridcontainer_sandbox


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """For tests that neither restart it nor move its clock."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        sandbox = Sandbox(tmp_path_factory.mktemp("shared"), monkeypatch)
        sandbox.deploy(Depot)
        sandbox.libraries = sandbox.deploy(Library)
        yield sandbox
        sandbox.close()


@pytest.fixture
def library(shared):
    with shared.libraries.create() as library:
        yield library
