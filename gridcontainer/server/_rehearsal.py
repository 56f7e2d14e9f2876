"""What a start would do, found by making the services in a throw-away home. None is started."""

import asyncio
import contextlib
import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from gridcontainer import logs
from gridcontainer.home import Home, HomeError
from gridcontainer.hosting import Container, Service
from gridcontainer.messages.core import SettingList
from gridcontainer.ports import ADAPTERS
from gridcontainer.security import Certificates
from gridcontainer.server._admission import OverloadSettings
from gridcontainer.server._catalogue import Catalogue
from gridcontainer.server._effective import listed, values_of
from gridcontainer.server._exchange import check_signature_settings
from gridcontainer.server._gate import Gate
from gridcontainer.server._network import NetworkSettings
from gridcontainer.server._root import wanted_account
from gridcontainer.server._settings import ContainerSettings, limits_of, wants_tls
from gridcontainer.server._sources import Sources
from gridcontainer.settings import Settings
from gridcontainer.soap.contracts import ContractError
from gridinput import limits


class _NoSources(Sources):
    """Other people's services are never imported by a root that would be given up."""

    def load(self, references: Iterable[str], folder: Path) -> list[type[Service]]:
        return []


def known_formats() -> dict[str, int]:
    """The format of each part's tables in a new store."""
    with tempfile.TemporaryDirectory(prefix="gridcontainer-formats-") as folder:
        return rehearse(Home(Path(folder)), Settings())[1]


def rehearse(
    home: Home, settings: Settings, *, predates_retention: bool = False
) -> tuple[SettingList, dict[str, int]]:
    """The settings and the store's formats that a start would have. Raises as that start would."""
    settings.table("log", logs.LogSettings)
    settings.table("network", NetworkSettings)
    settings.table("overload", OverloadSettings)
    own = settings.table("container", ContainerSettings)
    limits.apply(limits_of(settings))
    partly = wanted_account(home, settings) is not None and bool(own.extra_services)
    catalogue = Catalogue.read(home, settings, _NoSources() if partly else Sources())
    wants_tls(home, settings)

    async def look(stage: Home) -> dict[str, int]:
        stage.ensure_token()
        if joined := home.membership():
            stage.record(joined)
        process: Any = SimpleNamespace(url="", certificates=Certificates(home, lambda: settings))
        container = Container(stage, settings, catalogue.contracts(), ADAPTERS, process)
        container.predates_retention = predates_retention
        try:
            container.attach_adapters()
            container.shared(Gate)
            for name, cls in catalogue.classes.items():
                container.deployments.add(name, cls)
            if not partly:
                check_signature_settings(container)
                settings.refuse_unread_tables()
            return dict(container.store.read("SELECT * FROM formats"))
        finally:
            await container.stop()

    with contextlib.ExitStack() as stack:
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.WARNING)  # They would speak of the throw-away home.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="gridcontainer-rehearsal-"))
        try:
            formats = asyncio.run(look(Home(Path(folder))))
        except ContractError as error:
            raise HomeError(f"the container cannot run: {error}") from error
    file = str(settings.file) if settings.file else None
    return SettingList(listed(values_of(settings)), file, tuple(settings.warnings())), formats
