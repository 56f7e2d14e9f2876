import subprocess
from pathlib import Path

import pytest

from tests.faults.mishaps import Mishaps
from tests.outside import need_program
from tests.services.conftest import fresh

__all__ = ["fresh"]


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    built, source = tmp_path_factory.mktemp("library") / "mishaps.so", Path(__file__).with_name("mishaps.c")
    subprocess.run([need_program("cc"), "-shared", "-fPIC", "-o", built, source, "-ldl"], check=True)
    return built


@pytest.fixture
def mishaps(pool, library):
    return Mishaps(pool, library)
