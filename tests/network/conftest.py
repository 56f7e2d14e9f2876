import contextlib

import pytest

from tests.network.support import Cluster


@pytest.fixture
def cluster(tmp_path):
    with contextlib.closing(Cluster(tmp_path)) as made:
        yield made
