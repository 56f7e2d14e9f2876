"""A DAG as it was described. Nodes are known by their numbers, in the order of their lines."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from typing import NamedTuple, TypeVar

from gridcondor.classad import ClassAd

from .._errors import InputWarning, Place
from ._knobs import Knobs

T = TypeVar("T")

_MOST_NAMED = 10


class Kind(Enum):
    JOB = "JOB"
    SUBDAG = "SUBDAG"
    FINAL = "FINAL"
    SERVICE = "SERVICE"

    @property
    def is_ordinary(self) -> bool:
        return self in (Kind.JOB, Kind.SUBDAG)


class ScriptType(StrEnum):
    PRE = "PRE"
    POST = "POST"
    HOLD = "HOLD"


class Script(NamedTuple):
    type: ScriptType
    words: tuple[str, ...]
    defer_status: int | None = None
    defer_seconds: int = 0
    debug_file: str | None = None
    debug_streams: str = "ALL"


class Variable(NamedTuple):
    name: str
    value: str
    append: bool | None  # Whether it beats the submit file. None: as the knobs say.


class Inline(NamedTuple):
    text: str
    place: Place  # Of the line before its first.


@dataclass(slots=True, eq=False)
class Node:
    number: int
    name: str
    kind: Kind
    place: Place
    description: str | Inline  # A submit file or a sub-DAG, relative to `folder`.
    folder: str = ""
    noop: bool = False
    done: bool = False
    scripts: tuple[Script, ...] = ()
    vars_lines: tuple[()] | list[tuple[Variable, ...]] = ()  # Never joined, since many nodes may share one.
    retries: int = 0
    unless_exit: int | None = None
    pre_skip: int | None = None
    abort_on: int | None = None
    abort_with: int | None = None
    priority: int = 0
    category: str | None = None
    links_in: tuple[int, ...] | list[int] = ()
    links_out: tuple[int, ...] | list[int] = ()

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(variable for line in self.vars_lines for variable in line)

    def add_variables(self, line: tuple[Variable, ...]) -> None:
        self.vars_lines = _with(self.vars_lines, line)

    def script(self, type: ScriptType) -> Script | None:
        return next((script for script in self.scripts if script.type is type), None)


class Link(NamedTuple):
    """Every child waits for every parent. Kept so, a thousand of each are not a million arcs."""

    parents: tuple[int, ...]
    children: tuple[int, ...]
    place: Place


class Dot(NamedTuple):
    file: str
    update: bool
    overwrite: bool
    header: str


class StatusFile(NamedTuple):
    file: str
    seconds: int
    always: bool


@dataclass
class Dag:
    nodes: list[Node] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    max_jobs: dict[str, int] = field(default_factory=dict)  # By category.
    final: Node | None = None
    dot: Dot | None = None
    status_file: StatusFile | None = None
    attributes: ClassAd = field(default_factory=ClassAd)  # For the DAG's own job.
    environment: dict[str, str] = field(default_factory=dict)
    knobs: Knobs = field(default_factory=Knobs)
    warnings: list[InputWarning] = field(default_factory=list)

    def link(self, parents: tuple[int, ...], children: tuple[int, ...], place: Place) -> None:
        number = len(self.links)
        self.links.append(Link(parents, children, place))
        for node in map(self.nodes.__getitem__, parents):
            node.links_out = _with(node.links_out, number)
        for node in map(self.nodes.__getitem__, children):
            node.links_in = _with(node.links_in, number)

    def parent_names(self, node: Node, most_characters: float) -> str:
        """Empty if they are too many, as in HTCondor."""
        names: dict[str, None] = {}
        for link in node.links_in:
            for parent in self.links[link].parents:
                if (name := self.nodes[parent].name) not in names:
                    names[name] = None
                    if (most_characters := most_characters - len(name) - 1) < 0:
                        return ""
        return ",".join(names)

    def refuse_cycles(self) -> None:
        unmet = [len(link.parents) for link in self.links]
        waiting = [len(node.links_in) for node in self.nodes]
        free = [node for node in self.nodes if not node.links_in]
        for node in free:  # It grows as it is read.
            for link in node.links_out:
                unmet[link] -= 1
                for child in () if unmet[link] else self.links[link].children:
                    waiting[child] -= 1
                    if not waiting[child]:
                        free.append(self.nodes[child])
        if len(free) < len(self.nodes):
            steps = list(self._cycle(unmet, waiting))
            last = max(range(len(steps)), key=lambda step: steps[step][1])  # The line that closed it.
            names = [node.name for node, _ in steps[last:] + steps[: last + 1]]
            shown = names if len(names) <= _MOST_NAMED else [*names[: _MOST_NAMED - 2], "...", names[-1]]
            raise self.links[steps[last][1]].place.error(f"this makes a cycle: {' -> '.join(shown)}")

    def _cycle(self, unmet: list[int], waiting: list[int]) -> Iterator[tuple[Node, int]]:
        """Each node of one, with the link from its parent. Going up from any stuck node must come round."""
        number = next(number for number, count in enumerate(waiting) if count)
        way: dict[int, int] = {}
        while number not in way:
            link = way[number] = next(link for link in self.nodes[number].links_in if unmet[link])
            number = next(parent for parent in self.links[link].parents if waiting[parent])
        for step in reversed(way):
            yield self.nodes[step], way[step]
            if step == number:
                return


def _with(items: tuple[T, ...] | list[T], item: T) -> list[T]:
    if isinstance(items, tuple):
        return [item]
    items.append(item)
    return items
