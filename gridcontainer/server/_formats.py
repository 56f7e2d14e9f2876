import asyncio
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from gridcontainer.home import Home
from gridcontainer.hosting import Container
from gridcontainer.ports import ADAPTERS
from gridcontainer.security import Certificates
from gridcontainer.server._catalogue import Catalogue
from gridcontainer.server._gate import Gate
from gridcontainer.server._sources import Sources
from gridcontainer.settings import Settings


def known_formats() -> dict[str, int]:
    """The format of each part's tables in a new store. The services are made, and never started."""

    async def look(home: Home) -> dict[str, int]:
        home.ensure_token()
        catalogue = Catalogue.read(home, settings := Settings(), Sources())
        process: Any = SimpleNamespace(url="", certificates=Certificates(home, lambda: settings))
        container = Container(home, settings, catalogue.contracts(), ADAPTERS, process)
        try:
            container.attach_adapters()
            container.shared(Gate)
            for name, cls in catalogue.classes.items():
                container.deployments.add(name, cls)
            return dict(container.store.read("SELECT * FROM formats"))
        finally:
            await container.stop()

    with tempfile.TemporaryDirectory(prefix="gridcontainer-formats-") as folder:
        return asyncio.run(look(Home(Path(folder))))
