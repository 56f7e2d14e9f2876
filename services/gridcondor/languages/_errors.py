"""What is wrong with a user's file, and where."""

from dataclasses import dataclass
from typing import NamedTuple

from gridinput.text import name_lookalike

MAX_WARNINGS = 100

_CONTROLS = {code: " " if chr(code) in "\t\n" else f"\\x{code:02x}" for code in range(32)}


class InputError(Exception):
    """A file cannot be used as written."""

    def __init__(self, source: str, line: int, cause: str) -> None:
        super().__init__(source, line, cause)
        self.source = source
        self.line = line
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: {self.cause}"


@dataclass(frozen=True)
class InputWarning:
    """A file can be used, but may not do what its author meant."""

    source: str
    line: int
    message: str
    limitation: bool = False  # Of the built-in pool, and so untrue of HTCondor.

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: warning: {self.message}"


class Place(NamedTuple):
    source: str
    line: int

    def error(self, cause: str) -> InputError:
        return InputError(self.source, self.line, cause)


class Warnings:
    """Collects at most one warning for each topic and line, however many jobs the line makes."""

    def __init__(self) -> None:
        self._found: dict[tuple[Place, str], InputWarning] = {}

    @property
    def full(self) -> bool:
        return len(self._found) >= MAX_WARNINGS

    def add(self, place: Place, topic: str, message: str, *, limitation: bool = False) -> None:
        if not self.full and (place, topic) not in self._found:
            self._found[place, topic] = InputWarning(place.source, place.line, message, limitation)

    def add_lookalike(self, place: Place, text: str, where: str = "") -> None:
        if lookalike := name_lookalike(text):
            self.add(place, "lookalike", f"{where}{lookalike} unless it is meant")

    def in_file_order(self) -> list[InputWarning]:
        return sorted(self._found.values(), key=lambda warning: (warning.source, warning.line))


def excerpt(text: str) -> str:
    """Shorten a user's text for a one-line message, with its control characters spelled out."""
    return (text if len(text) <= 120 else text[:117] + "...").translate(_CONTROLS)
