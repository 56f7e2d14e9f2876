"""These tests compile other languages' stubs, which takes minutes: `pytest tests/interop` runs them."""

import pytest

from tests.container.conftest import site_packages, wire
from tests.interop.tools import Node

__all__ = ["site_packages", "wire"]


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    return Node(tmp_path_factory.mktemp("node"))
