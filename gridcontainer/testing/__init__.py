"""Test an authored service in a container of its own. `docs/authoring.md` describes it.

pytest loads this module in every project that has gridcontainer installed, so it imports next to nothing.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from gridcontainer.spyne_imports import mend_spyne_imports

if TYPE_CHECKING:
    from gridcontainer.testing._sandbox import Sandbox

__all__ = ["Sandbox", "gridcontainer_sandbox"]

mend_spyne_imports()  # Before any test module is collected, so those may import spyne first.


@pytest.fixture
def gridcontainer_sandbox(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator["Sandbox"]:
    """An empty container on loopback, in this process, with its own home and a clock that can be moved."""
    from gridcontainer.testing._sandbox import Sandbox

    sandbox = Sandbox(tmp_path_factory.mktemp("gridcontainer"), monkeypatch)
    yield sandbox
    sandbox.close()


if not TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name: str) -> object:
        if name != "Sandbox":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from gridcontainer.testing._sandbox import Sandbox

        return Sandbox
