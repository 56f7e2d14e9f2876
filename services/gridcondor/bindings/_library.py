"""Loading the library, and finding the daemons."""

import functools
import importlib
from dataclasses import dataclass
from typing import Any


class Unreachable(Exception):
    """No answer came, so the work may or may not have been done."""


class Refused(Exception):
    """HTCondor said no, in these words."""


@dataclass
class Target:
    schedd: str | None = None  # None: the one that the configuration names, or this machine's.
    collector: str | None = None


target = Target()  # Set once, as the worker starts.
spent: list[object] = []  # Slow to free, so that waits until the reply is sent.


@functools.cache
def library() -> Any:
    return importlib.import_module("htcondor2")


def collector() -> Any:
    return library().Collector(target.collector)


@functools.cache
def named_location(name: str) -> Any:
    if (found := collector().locate(library().DaemonType.Schedd, name)) is None:
        raise Unreachable(f"the collector knows of no schedd named {name}")
    return found


def schedd_location() -> Any:
    """This machine's is read from a file each time, since it can change when the schedd restarts."""
    if target.schedd:
        return named_location(target.schedd)
    return library().Collector().locate(library().DaemonType.Schedd)


def schedd() -> Any:
    return library().Schedd(schedd_location())
