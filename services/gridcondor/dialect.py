"""ClassAd expressions as a dialect for queries and filters, over XML read as an ad."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from gridcondor.classad import (
    ERROR,
    UNDEFINED,
    ClassAd,
    ClassAdSyntaxError,
    Expr,
    LimitExceeded,
    Value,
    evaluate_strictly,
    parse_again,
    parse_expr,
    unparse,
)
from gridcondor.messages.common import CONDOR, Ad, AdAttribute, AttributeType
from gridcontainer.queries import Atom, BadQuery, Expression, Outline, QueryFailed
from gridcontainer.soap import AnyElement, Element, InvalidRequest, QName, decode, element_name

if TYPE_CHECKING:
    from gridcontainer.hosting import Port

_ATTRIBUTE, _TEXT = CONDOR["attribute"].tag, CONDOR["text"].tag
_NIL = "{http://www.w3.org/2001/XMLSchema-instance}nil"
# Strings that may look like numbers: job 12.10 is not job 12.1.
_ALWAYS_STRINGS = frozenset(CONDOR[local].tag for local in ("jobId", "owner", "reason", "name", "slotName"))
_STANDARDS = ("http://www.gridforum.org/", "http://docs.oasis-open.org/")
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,17})", re.ASCII)
_REAL = re.compile(r"-?(0|[1-9]\d*)(\.\d+|(\.\d+)?[eE][-+]?\d+)", re.ASCII)
_DATE_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)", re.ASCII)


class ClassAdQuery(Expression):
    """An expression about the root's children has one value. Any other is a constraint on the ads there."""

    def __init__(self, text: str, scope: Mapping[str, str]) -> None:
        try:
            self._expr = parse_expr(text)
        except ClassAdSyntaxError as error:
            raise BadQuery(f"not a ClassAd expression: {error}") from None
        self.attributes = self._expr.references()

    def _is_constraint(self, outline: Outline) -> bool:
        return _is_constraint(self._expr, tuple(outline))

    def mentions(self, name: QName, outline: Outline) -> bool:
        return self.needs(name, outline) or self._may_read_any_name

    def needs(self, name: QName, outline: Outline) -> bool:
        return name.local.lower() in self.attributes or (
            not name.namespace.startswith(_STANDARDS) and self._is_constraint(outline)
        )

    @cached_property
    def _may_read_any_name(self) -> bool:
        """As `eval` and `MY[name]` do. Reading the clock is the usual, and harmless, way to be volatile."""
        return parse_again(re.sub(r"(?i)\btime\(\)|\bCurrentTime\b(?!\()", "now", str(self._expr))).volatile

    def holds(self, root: Element, outline: Outline) -> bool:
        ad = _ad_of(root, outline)
        if self._expr.is_true(ad):
            return True
        return bool(outline) and self._is_constraint(outline) and bool(self._matching(root, ad))

    def select(self, root: Element, outline: Outline) -> Sequence[Element | Atom]:
        if self._is_constraint(outline or {QName.from_tag(child.tag): False for child in root}):
            return self._matching(root, _ad_of(root, outline, only=self.attributes))
        try:
            value = evaluate_strictly(self._expr, _ad_of(root, outline))
        except LimitExceeded as error:
            raise QueryFailed(f"the ClassAd expression evaluates to error: {error}") from None
        if value is ERROR:
            raise QueryFailed("the ClassAd expression evaluates to error")
        return [_atom(value)]

    async def ask(self, service: "Port", outline: Outline) -> Sequence[AnyElement] | None:
        """The Scheduler and the Collector apply a constraint themselves, to any number of ads."""
        from gridcondor.messages.matchmaking import QueryAds
        from gridcondor.messages.scheduler import QueryJobs
        from gridcontainer.hosting import MAX_SERVICE_DATA_VALUES

        paged: dict[QName, type[QueryJobs | QueryAds]] = {CONDOR["job"]: QueryJobs, CONDOR["ad"]: QueryAds}
        name = next((name for name in paged if name in outline), None)
        properties = {known.local.lower() for known in outline} - {"currenttime"}
        if name is None or self.attributes & properties or not self._is_constraint(outline):
            return None
        found: list[AnyElement] = []
        request = paged[name](constraint=str(self._expr))
        while True:
            page = await service.call(request)
            found += (AnyElement.of(ad, name) for ad in page.ads)
            if len(found) > MAX_SERVICE_DATA_VALUES:
                raise QueryFailed(
                    f"more ads match than the limit of {MAX_SERVICE_DATA_VALUES:,}:"
                    f" page through them with {element_name(type(request)).local}"
                )
            if page.next is None:
                return found
            request = replace(request, cursor=page.next)

    def _matching(self, root: Element, around: ClassAd) -> list[Element]:
        """What an ad lacks is sought among the root's children."""
        return [
            record
            for child in root
            if len(child) and not QName.from_tag(child.tag).namespace.startswith(_STANDARDS)
            for record in _records_in(child)
            if self._expr.is_true(_ad_of(record, {}), around)
        ]


def _records_in(element: Element) -> list[Element]:
    """Itself, unless it only wraps structures of one kind, as a spyne Array does."""
    kind = element[0].tag
    wraps = kind != _ATTRIBUTE and all(child.tag == kind and len(child) for child in element)
    return list(element) if wraps else [element]


@lru_cache(maxsize=64)  # It is asked once for each property.
def _is_constraint(expr: Expr, properties: tuple[QName, ...]) -> bool:
    known = ClassAd({name.local: UNDEFINED for name in properties})
    named = expr.references() - {"currenttime"}  # Which is a property, and also built into the language.
    if not named:
        return str(expr) == "true"
    return bool(expr.target_references(known)) or not any(name in known for name in named)


def _atom(value: Value) -> Atom:
    match value:
        case str():
            return Atom("string", value)
        case bool():
            return Atom("boolean", unparse(value))
        case int() | float():
            return Atom("number", unparse(value))
    return Atom("expression", unparse(value))


def _ad_of(element: Element, outline: Outline, only: frozenset[str] | None = None) -> ClassAd:
    ad = ClassAd()
    members: dict[str, list[Value]] = {name.tag: [] for name, repeats in outline.items() if repeats}
    lists = set(members)
    for child in element:
        if child.tag == _ATTRIBUTE and len(child) >= 2:
            ad.update(_attribute(child))
        elif child.tag == _TEXT:
            with suppress(InvalidRequest):
                ad.parent = decode(element, Ad).text
        elif only is None or _local(child.tag).lower() in only:
            members.setdefault(child.tag, []).append(_value_of(child))
    for tag, text in element.items():
        ad[_local(str(tag))] = _scalar(str(text))
    if not len(element) and element.text and element.text.strip():
        ad[_local(element.tag)] = _scalar(element.text)
    for tag, values in members.items():
        ad[_local(tag)] = tuple(values) if len(values) != 1 or tag in lists else values[0]
    return ad


def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


def _attribute(element: Element) -> list[tuple[str, Value | Expr]]:
    name, value, *kind = (child.text or "" for child in element)
    try:
        return [(name, AdAttribute(name, value, AttributeType(kind[0].strip()) if kind else None).parsed())]
    except (InvalidRequest, ValueError):
        return [(name, ERROR)] if name else []


def _value_of(element: Element) -> Value:
    if element.get(_NIL) in ("true", "1"):
        return UNDEFINED
    if len(element) or (element.attrib and not element.text):
        return _ad_of(element, {})
    return element.text or "" if element.tag in _ALWAYS_STRINGS else _scalar(element.text or "")


def _scalar(text: str) -> Value:
    """A time becomes seconds since 1970, as in HTCondor's own ads."""
    word = text.strip()
    if word in ("true", "false"):
        return word == "true"
    if _INTEGER.fullmatch(word):
        return int(word)
    if _REAL.fullmatch(word):
        return float(word)
    if _DATE_TIME.fullmatch(word):
        with suppress(ValueError):
            return int(datetime.fromisoformat(word).timestamp())
    return text
