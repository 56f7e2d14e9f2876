"""The files of a DAG. Each is read once, and all are counted before any node is made."""

import operator
import posixpath
from collections.abc import Iterator
from itertools import compress
from typing import TypeAlias

from gridcondor.limits import DAG_COMMANDS, DAG_DEPTH, DAG_NODES, EXPANDED_CHARACTERS

from .._errors import InputError, Place, excerpt
from .._text import decode_text
from ..host import Host, HostError
from ._lines import DESCRIBING, Command, Words, commands_of

_Size: TypeAlias = tuple[int, int, int]  # Of a file with its splices written out, as these count it:
_LIMITS = (DAG_NODES, DAG_COMMANDS, EXPANDED_CHARACTERS)


def under(folder: str, name: str) -> str:
    return posixpath.join(folder, name) if folder else name


def read_splice(words: Words) -> tuple[str, str, str]:
    """Its name, file and folder."""
    name, file = words.word("a name"), words.word("a DAG file")
    folder = words.word("a folder after DIR") if words.take("DIR") else ""
    words.end()
    return name, file, folder


class Sources:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._commands: dict[str, list[Command]] = {}
        self._sizes: dict[tuple[str, str], _Size] = {}
        self._open: list[str] = []

    def text(self, path: str, named_at: Place | None) -> str:
        try:
            return decode_text(self._host.read(path), path)
        except HostError as error:
            if named_at:
                raise named_at.error(f"cannot read {excerpt(path)}: {error}") from None
            raise InputError(path, 1, str(error)) from None

    def _commands_in(self, path: str, named_at: Place | None) -> list[Command]:
        if path not in self._commands:
            self._commands[path] = list(commands_of(self.text(path, named_at), path))
        return self._commands[path]

    def commands(self, path: str, folder: str) -> Iterator[tuple[Command, str]]:
        """Each with the name of its file, and with what INCLUDE names in its place."""
        for command in self._commands_in(path, None):
            if command.keyword == "INCLUDE":
                yield from self.commands(_included(Words(command, path), folder), folder)
            else:
                yield command, path

    def count(self, path: str, folder: str = "", named_at: Place | None = None) -> _Size:
        """Raises InputError past a limit, and for a file that names itself."""
        if (path, folder) in self._sizes:
            return self._sizes[path, folder]
        if named_at and posixpath.normpath(path) in self._open:
            raise named_at.error(f"{excerpt(path)} would contain itself")
        if named_at and len(self._open) > DAG_DEPTH.allowed:
            raise too_deep(named_at)
        self._open.append(posixpath.normpath(path))
        nodes = commands = characters = 0
        most_nodes, most_commands, most_characters = most = [limit.allowed for limit in _LIMITS]
        for command in self._commands_in(path, named_at):
            more_nodes, more_commands, more_characters = self._count_one(command, path, folder)
            nodes, commands = nodes + more_nodes, commands + more_commands + 1
            characters += more_characters + len(command.rest)
            if nodes > most_nodes or commands > most_commands or characters > most_characters:
                limit = next(compress(_LIMITS, map(operator.gt, (nodes, commands, characters), most)))
                raise InputError(path, command.line, f"the DAG is past {limit}")
        self._open.pop()
        self._sizes[path, folder] = nodes, commands, characters
        return nodes, commands, characters

    def _count_one(self, command: Command, path: str, folder: str) -> _Size:
        if command.keyword == "INCLUDE":
            return self.count(_included(words := Words(command, path), folder), folder, words.place)
        if command.keyword == "SPLICE":
            _, file, inner = read_splice(words := Words(command, path))
            inner = under(folder, inner) if inner else folder
            return self.count(under(inner, file), inner, words.place)
        return command.keyword in DESCRIBING or command.keyword == "SUBDAG", 0, 0


def too_deep(place: Place) -> InputError:
    return place.error(f"splices and includes are nested past {DAG_DEPTH}")


def _included(words: Words, folder: str) -> str:
    file = words.word("a file")
    words.end()
    return under(folder, file)
