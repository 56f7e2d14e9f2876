import pytest

from tests.services.support import Condor


@pytest.fixture
def condor(embedded_pool, tmp_path):
    (folder := tmp_path / "submit").mkdir()
    condor = Condor(embedded_pool, folder)
    yield condor
    condor.clear()
