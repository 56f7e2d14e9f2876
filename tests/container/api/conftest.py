import pytest

import gridcontainer


@pytest.fixture(autouse=True)
def _no_container_named(monkeypatch, tmp_path):
    monkeypatch.delenv("GRIDCONTAINER_URL", raising=False)
    monkeypatch.delenv("GRIDCONTAINER_TOKEN", raising=False)
    monkeypatch.setenv("GRIDCONTAINER_HOME", str(tmp_path / "no-home"))


@pytest.fixture(scope="session")
def factory(wire):
    with gridcontainer.connect("CounterFactory", home=wire.pool.home.path) as proxy:
        yield proxy
