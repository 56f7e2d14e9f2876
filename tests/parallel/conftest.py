import pytest

from tests.services.conftest import fresh
from tests.services.support import Condor

__all__ = ["fresh"]


@pytest.fixture
def condor(embedded_pool, tmp_path):
    """Eight CPUs."""
    condor = Condor(embedded_pool, tmp_path)
    yield condor
    condor.clear()
