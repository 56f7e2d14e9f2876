"""These tests compile other languages' stubs, which is slow: only `pytest tests/interop` runs them."""

import shutil

import pytest

from tests.interop.tools import CLIENTS, run
from tests.outside import need_program


@pytest.fixture(scope="session")
def node_modules(tmp_path_factory):
    """The packages that the node example asks for."""
    need_program("node")
    folder = tmp_path_factory.mktemp("npm")
    shutil.copy(CLIENTS / "node/package.json", folder)
    run(need_program("npm"), "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)
    return folder / "node_modules"
