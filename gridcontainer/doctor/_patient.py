"""What a check is given, and what it gives."""

from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from gridcontainer.client import Client
from gridcontainer.home import Home
from gridcontainer.messages.core import ServiceStatus

DAY = 86_400
_UNITS = ((2 * DAY, DAY, "days"), (7200, 3600, "hours"), (120, 60, "minutes"), (0, 1, "seconds"))


class Status(Enum):
    OK = "ok"
    WARNING = "warning"
    FAILURE = "failure"


class Finding(NamedTuple):
    status: Status
    text: str
    remedy: str | None = None


def fine(text: str) -> Finding:
    return Finding(Status.OK, text)


def warning(text: str, remedy: str) -> Finding:
    return Finding(Status.WARNING, text, remedy)


def failure(text: str, remedy: str) -> Finding:
    return Finding(Status.FAILURE, text, remedy)


def span(seconds: float) -> str:
    size, unit = next((size, unit) for least, size, unit in _UNITS if abs(seconds) >= least)
    return f"{abs(seconds) / size:,.0f} {unit}"


@dataclass
class Patient:
    home: Home | None  # None: it is at a URL, and its machine cannot be looked at.
    client: Client | None = None  # None: it is not up, or does not answer.
    file: Path | None = None  # Of its settings.
    values: dict[str, Any] = field(default_factory=dict)  # By `table.key`. If they are refused, as written.
    services: tuple[ServiceStatus, ...] = ()  # Of one that is up.
    formats: dict[str, int] = field(default_factory=dict)  # The newest that this release could open.

    def table(self, name: str) -> dict[str, Any]:
        """The settings under `name.`, by the rest of their names."""
        prefix = f"{name}."
        return {key.removeprefix(prefix): one for key, one in self.values.items() if key.startswith(prefix)}
