"""A container's routes and settings, and the groups of entry points that plug-ins join."""

import dataclasses
from importlib.metadata import distribution
from unittest.mock import Mock

from gridcontainer import plugins
from gridcontainer.server._routes import Routes


def facts():
    for route in Routes(Mock(), Mock(), Mock(), Mock()).application().router.routes():
        yield f"route {route.resource.canonical} {route.method}"
    for table, entry in plugins.installed("settings").items():
        yield from (f"setting {table}.{key.name}" for key in dataclasses.fields(entry.load()) if key.init)
    for entry in distribution("gridcontainer").entry_points:
        yield f"entry point {entry.group} {entry.name}"
    yield from (f"extra {name}" for name in distribution("gridcontainer").metadata.get_all("Provides-Extra"))
