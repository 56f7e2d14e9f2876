"""Plug-ins are entry points in the groups `gridcontainer.<kind>`, loaded when first needed. Private."""

from importlib.metadata import EntryPoint, entry_points


def installed(kind: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=f"gridcontainer.{kind}")}
