"""Plug-ins are entry points in the groups `gridcontainer.<kind>`, loaded when first needed. Private."""

import functools
from importlib.metadata import EntryPoint, entry_points

_ENGINES = "gridcontainer.engines."


_all = functools.cache(entry_points)  # Each reading opens a file of every installed package.


def look_again() -> None:
    """For packages that have been installed since."""
    _all.cache_clear()


def installed(kind: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in _all().select(group=f"gridcontainer.{kind}")}


@functools.cache
def services_of(role: str) -> frozenset[str]:
    """A service that belongs to no role runs in every container."""
    return frozenset(
        name for entry in _all().select(group="gridcontainer.roles", name=role) for name in entry.load()
    )


def engines() -> set[str]:
    return {group.removeprefix(_ENGINES) for group in _all().groups if group.startswith(_ENGINES)}


def services(engine: str) -> dict[str, EntryPoint]:
    """An engine is a group of services that stand in for the usual ones of the same names."""
    return installed("services") | installed(f"engines.{engine}")
