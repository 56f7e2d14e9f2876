"""From an RSL tree to the attributes of each of its jobs."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from gridcondor.limits import RSL_JOBS

from .._errors import Place, Warnings, excerpt
from ._attributes import Attribute, Budget, Group, key_of
from ._needs import MATCHED
from ._syntax import Compound, Relation, Sequence, Text, Variable

_SUBSTITUTION = key_of("rsl_substitution")


class Choice(NamedTuple):
    """Among properties of a machine."""

    relations: tuple[Relation, ...]


class Subjob(NamedTuple):
    scopes: tuple[tuple[Relation | Choice, ...], ...]  # From the outermost in.
    line: int


def subjobs(tree: Compound, source: str, warnings: Warnings) -> list[Subjob]:
    found: list[Subjob] = []

    def walk(node: Relation | Compound, outer: tuple[tuple[Relation | Choice, ...], ...]) -> None:
        members = list(_members(node, source, warnings))
        scopes = (*outer, tuple(one for one in members if not isinstance(one, Compound)))
        inner = [part for one in members if isinstance(one, Compound) for part in one.parts]
        for part in inner:
            walk(part, scopes)
        if not inner:
            if len(found) == RSL_JOBS.allowed:
                raise Place(source, node.line).error(f"the request is past {RSL_JOBS}")
            found.append(Subjob(scopes, node.line))

    walk(tree, ())
    return found


def _members(
    node: Relation | Compound, source: str, warnings: Warnings
) -> Iterator[Relation | Choice | Compound]:
    """What a conjunction holds, however it is nested. The compounds are multi-requests."""
    if isinstance(node, Relation) or node.operator == "+":
        yield node
    elif node.operator == "&" or len(node.parts) == 1:
        for part in node.parts:
            yield from _members(part, source, warnings)
    else:
        matched = tuple(
            one for one in node.parts if isinstance(one, Relation) and key_of(one.name) in MATCHED
        )
        if len(matched) == len(node.parts):
            yield Choice(matched)
        else:
            warnings.add(Place(source, node.line), "|", "only the first of these alternatives is used")
            yield from _members(node.parts[0], source, warnings)


class Substitution:
    def __init__(self, source: str, variables: Mapping[str, str], warnings: Warnings, budget: Budget) -> None:
        self._source, self._variables, self._warnings = source, dict(variables), warnings
        self._budget = budget

    def attributes(self, job: Subjob) -> list[Attribute]:
        """An inner scope's attribute replaces an outer one's."""
        found: dict[str, list[Attribute]] = {}
        for scope in job.scopes:
            own: dict[str, list[Attribute]] = {}
            for member in sorted(scope, key=lambda member: not _defines(member)):
                if isinstance(member, Relation) and _defines(member):
                    self._define(member)
                    continue
                relations = member.relations if isinstance(member, Choice) else (member,)
                first, *rest = map(self._attribute, relations)
                own.setdefault(key_of(first.name), []).append(first._replace(alternatives=tuple(rest)))
            found |= own
        return [attribute for group in found.values() for attribute in group]

    def _define(self, relation: Relation) -> None:
        for value in relation.values:
            for (name, text), _ in self._attribute(relation._replace(values=(value,))).groups("(NAME VALUE)"):
                self._variables[name] = text

    def _attribute(self, relation: Relation) -> Attribute:
        place = Place(self._source, relation.line)
        return Attribute(relation.name, self.values(relation.values, place), place, relation.operator)

    def values(self, values: Iterable[Text | Sequence], place: Place) -> tuple[str | Group, ...]:
        self._budget.spend("", place)
        return tuple(
            Group(self.values(one.values, place), one.line)
            if isinstance(one, Sequence)
            else self._text(one, place)
            for one in values
        )

    def _text(self, text: Text, place: Place) -> str:
        parts = (part if isinstance(part, str) else self._value_of(part) for part in text.parts)
        return "".join(self._budget.spend(part, place) for part in parts)

    def _value_of(self, variable: Variable) -> str:
        place = Place(self._source, variable.line)
        if (name := self._text(variable.name, place)) in self._variables:
            return self._variables[name]
        if variable.default:
            return self._text(variable.default, place)
        self._warnings.add(place, name, f"$({excerpt(name)}) is not defined, and so is empty")
        return ""


def _defines(member: Relation | Choice) -> bool:
    return isinstance(member, Relation) and key_of(member.name) == _SUBSTITUTION
