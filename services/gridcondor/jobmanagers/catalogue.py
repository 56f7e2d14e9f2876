"""Which job managers this container has. Private."""

import logging
from collections.abc import Mapping
from typing import Any

from gridcondor.common.grid import GridSettings, manager_words
from gridcondor.jobmanagers._api import JobManager, Offer
from gridcondor.jobmanagers._errors import Refused
from gridcondor.jobmanagers._resource import Setup
from gridcontainer import plugins
from gridcontainer.hosting import Container
from gridcontainer.security import AccountSettings
from gridcontainer.settings import BATCH_ENGINES, BUILT_IN_ENGINE, nearest

# The others run programs in a local account and outside any slot, so no machine's policy has a say.
_ONLY_ASKING = ("pool", "gridcontainer", "gt4")

log = logging.getLogger(__name__)


def _is_on_unasked(container: Container, name: str) -> bool:
    settings = container.settings
    accounts, grid = settings.table("accounts", AccountSettings), settings.table("grid", GridSettings)
    chosen = manager_words(grid.resource or settings.batch_engine or "")[0]
    return name in (*_ONLY_ASKING, chosen) or not (accounts.container or accounts.shared)


def _table(container: Container, name: str) -> Mapping[str, Any] | None:
    table = container.settings.table("grid", GridSettings).managers.get(name, _is_on_unasked(container, name))
    return None if table is False else {} if table is True else table


def load(container: Container, name: str) -> tuple[type[JobManager], Setup]:
    """Raises Refused."""
    installed = plugins.installed("jobmanagers")
    if name not in installed:
        raise Refused(
            f"there is no job manager {name!r} here; there are {', '.join(sorted(installed))}"
            + nearest(name, installed)
        )
    if (table := _table(container, name)) is None:
        raise Refused(f"the job manager {name} is turned off; grid.managers.{name} = true turns it on")
    try:
        return installed[name].load(), Setup(container, name, table)
    except Exception as error:
        raise Refused(f"the job manager {name} cannot be loaded: {error!r}") from error


def check_settings(container: Container) -> None:
    """Only the managers that the settings name are loaded."""
    for name in container.settings.table("grid", GridSettings).managers:
        if _table(container, name) is None and name in plugins.installed("jobmanagers"):
            continue
        try:
            cls, setup = load(container, name)
            if unknown := [key for key in setup.options if key not in cls.options]:
                raise ValueError(
                    f"it has no setting {unknown[0]}; it takes {', '.join(cls.options) or 'none'}"
                    + nearest(unknown[0], cls.options)
                )
            cls.offers(setup)
        except (Refused, ValueError) as error:
            raise container.settings.error(
                "grid", f"managers.{name}", f"grid.managers.{name}: {error}"
            ) from None


def default_resource(container: Container) -> str:
    """Where the jobs go that would otherwise want a slot. Empty for the pool."""
    settings = container.settings
    chosen, system = settings.table("grid", GridSettings).resource, settings.batch_engine
    if chosen and system:
        raise settings.error("grid", "resource", f"grid.resource: the {system} engine sends jobs to {system}")
    if not (resource := " ".join((chosen or (system and f"batch {system}")).split())):
        return ""
    table, key = ("grid", "resource") if chosen else ("container", "engine")
    name = manager_words(resource)[0]
    try:
        cls, setup = load(container, name)
        if name == "pool":
            raise Refused("the pool would send its jobs to itself")
        if name in BATCH_ENGINES and not cls.offers(setup):
            raise Refused(f"{name}'s commands are not on PATH")
    except Refused as error:
        raise settings.error(table, key, f"{table}.{key}: {error}") from None
    return resource


def offers(container: Container) -> dict[str, Offer]:
    """By name, the places that this container can send jobs to. It imports every plug-in, so ask late."""
    found: dict[str, Offer] = {}
    for name in sorted(plugins.installed("jobmanagers")) if container.engine == BUILT_IN_ENGINE else ():
        if _table(container, name) is not None:
            try:
                cls, setup = load(container, name)
                found |= {offer.name: offer for offer in cls.offers(setup)}
            except Exception as error:
                log.warning("the job manager %s is not offered: %s", name, error)
    return found
