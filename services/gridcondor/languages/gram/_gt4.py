"""GT4's job XML, as the attributes of RSL. Namespaces are ignored, as Globus's examples have none."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from gridcondor.limits import RSL_DEPTH, RSL_JOBS

from .._errors import Place, Warnings, excerpt
from .._text import BLANKS, with_lookalike
from ._attributes import Attribute, Budget, Group, key_of

_MOST_INHERITED = 10**6
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_LISTS = {"argument": "arguments", "parameter": "parameters", "codebase": "codebases"}
# Each has entries of one name, which have these children.
_STAGING = {
    "filestagein": ("transfer", ("sourceUrl", "destinationUrl")),
    "filestageout": ("transfer", ("sourceUrl", "destinationUrl")),
    "filecleanup": ("deletion", ("file",)),
}
_CREDENTIALS = ("jobcredentialendpoint", "stagingcredentialendpoint")


@dataclass
class Element:
    name: str
    line: int
    attributes: dict[str, str]
    text: list[str] = field(default_factory=list)
    children: list["Element"] = field(default_factory=list)

    @property
    def key(self) -> str:
        return key_of(self.name)

    def below(self, name: str) -> "Element | None":
        found = (one if one.key == key_of(name) else one.below(name) for one in self.children)
        return next(filter(None, found), None)

    def inside(self) -> str:
        return escape("".join(self.text).strip(BLANKS)) + "".join(map(str, self.children))

    def __str__(self) -> str:
        attributes = "".join(f" {name}={quoteattr(value)}" for name, value in self.attributes.items())
        return f"<{self.name}{attributes}>{self.inside()}</{self.name}>"


def job_elements(text: str, source: str) -> list[Element]:
    """Those of a multiJob, with what they inherit from it."""
    root = _parse(text, source)
    if root.key == "job":
        return [root]
    place = Place(source, root.line)
    if root.key != "multijob":
        raise place.error(f"a GT4 job description is a <job> or a <multiJob>, and not <{excerpt(root.name)}>")
    jobs = [child for child in root.children if child.key == "job"]
    if not jobs:
        raise place.error("a multiJob needs at least one <job>")
    if len(jobs) > RSL_JOBS.allowed:
        raise place.error(f"the request is past {RSL_JOBS}")
    shared = [child for child in root.children if child.key not in ("job", "factoryendpoint")]
    if len(shared) * len(jobs) > _MOST_INHERITED:
        raise place.error(f"its jobs would inherit more than {_MOST_INHERITED:,} elements in all")
    for job in jobs:
        own = {child.key for child in job.children}
        job.children += (child for child in shared if child.key not in own)
    return jobs


def _parse(text: str, source: str) -> Element:
    parser, path = expat.ParserCreate("utf-8"), [Element("", 1, {})]
    start = len(text) - len(text.lstrip(BLANKS))  # Nothing may come before an XML declaration.
    skipped = text.count("\n", 0, start)

    def place() -> Place:
        return Place(source, parser.CurrentLineNumber + skipped)

    def begin(name: str, attributes: dict[str, str]) -> None:
        if len(path) > RSL_DEPTH.allowed:
            raise place().error(f"elements are nested past {RSL_DEPTH}")
        path[-1].children.append(Element(name.rpartition(":")[2], place().line, attributes))
        path.append(path[-1].children[-1])

    def refuse_doctype(*details: object) -> None:
        raise place().error("a job description may have no DOCTYPE")

    parser.StartElementHandler, parser.StartDoctypeDeclHandler = begin, refuse_doctype
    parser.EndElementHandler = lambda name: path.pop()
    parser.CharacterDataHandler = lambda characters: path[-1].text.append(characters)
    try:
        parser.Parse(text[start:].encode(errors="surrogatepass"), True)
    except expat.ExpatError as error:
        line = error.lineno + skipped
        cause = f"this is not well-formed XML: {expat.ErrorString(error.code)}"
        if len(path) > 1:
            cause += f", in the <{excerpt(path[-1].name)}> of line {path[-1].line}"
        written = "".join(text.split("\n")[line - 1 : line])
        raise Place(source, line).error(with_lookalike(cause, written)) from None
    return path[0].children[0]


class Translation:
    def __init__(self, source: str, variables: Mapping[str, str], warnings: Warnings, budget: Budget) -> None:
        self._source, self._variables, self._warnings, self._budget = source, variables, warnings, budget
        self.used: set[str] = set()

    def attributes(self, parent: Element) -> Iterator[Attribute]:
        if stray := "".join(parent.text).strip(BLANKS):
            raise self._place(parent).error(f"<{parent.name}> holds '{excerpt(stray)}' outside any element")
        for element in parent.children:
            if element.key == "extensions":
                yield from self.attributes(element)
            elif element.key == "factoryendpoint":
                yield from self._factory(element)
            else:
                name, values = self._translate(element)
                yield Attribute(name, values, self._place(element))

    def _translate(self, element: Element) -> tuple[str, tuple[str | Group, ...]]:
        if element.key in _LISTS:
            return _LISTS[element.key], (self._text(element, exact=element.key == "argument"),)
        if element.key == "environment":
            pair = (
                self._text(self._child(element, "name")),
                self._text(self._child(element, "value"), exact=True),
            )
            return element.name, (Group(pair, element.line),)
        if element.key == "condorsubmit" and "name" in element.attributes:
            return element.name, (Group((element.attributes["name"], self._text(element)), element.line),)
        if element.key in _STAGING:
            return element.name, tuple(self._entries(element))
        if element.key in _CREDENTIALS:
            return element.name, (self._text(self._child(element, "Address")),)
        if element.children:
            return element.name, (self._budget.spend(element.inside(), self._place(element)),)
        return element.name, (self._text(element),)

    def _entries(self, element: Element) -> Iterator[str | Group]:
        name, fields = _STAGING[element.key]
        for entry in element.children:
            unused = [entry]
            if entry.key == name:
                ends = tuple(self._text(self._child(entry, one)) for one in fields)
                yield Group(ends, entry.line) if len(ends) > 1 else ends[0]
                unused = [child for child in entry.children if child.key not in map(key_of, fields)]
            for one in unused:
                self._warnings.add(self._place(one), one.name, f"<{excerpt(one.name)}> has no effect")

    def _factory(self, element: Element) -> Iterator[Attribute]:
        for name, child in (("factoryEndpoint", "Address"), ("jobmanager", "ResourceID")):
            if (found := element.below(child)) and self._text(found).lower() != "multi":
                yield Attribute(name, (self._text(found),), self._place(found))

    def _place(self, element: Element) -> Place:
        return Place(self._source, element.line)

    def _child(self, element: Element, name: str) -> Element:
        if not (child := element.below(name)):
            raise self._place(element).error(f"<{excerpt(element.name)}> needs a <{name}>")
        return child

    def _text(self, element: Element, *, exact: bool = False) -> str:
        """A ${NAME} that is not defined is left for the job's shell."""
        place = self._place(element)
        if element.children:
            raise place.error(f"<{excerpt(element.name)}> takes text, and no elements; write < as &lt;")

        def value_of(found: re.Match[str]) -> str:
            self.used.add(name := found[1])
            if name.startswith("GLOBUS_") and name not in self._variables:
                self._warnings.add(place, name, f"{excerpt(found[0])} is not defined, and stays as it is")
            return self._budget.spend(self._variables.get(name, found[0]), place)

        text = self._budget.spend("".join(element.text), place)
        return _VARIABLE.sub(value_of, text if exact else text.strip(BLANKS))
