"""Spellings that OGSI's schema forbids and its clients use, rewritten as the schema has them."""

import time

from gridcontainer.soap._names import OGSI, XSI
from gridcontainer.soap._scalars import format_instant, instant_after
from gridcontainer.soap._xml import Element, children, name_of

_TAKES_A_MOMENT = (OGSI["requestTerminationAfter"], OGSI["requestTerminationBefore"])


def respell(request: Element) -> None:
    # The standard's own examples leave the prefix off attributes that its schema qualifies.
    for element in request.iter(f"{{{OGSI.uri}}}*"):
        for name in map(str, element.keys()):
            if not name.startswith("{"):
                element.set(OGSI[name].tag, element.attrib.pop(name, ""))
    # WSRF lets a termination time be a duration or nil, and people carry the habit over.
    now = time.time()
    for element in children(request, OGSI["terminationTime"]):
        nil = element.attrib.pop(XSI["nil"].tag, "") in ("true", "1")
        if name_of(request) in _TAKES_A_MOMENT:
            element.text = "infinity" if nil else _absolute(element.text or "", now)
        for bound in (OGSI["after"].tag, OGSI["before"].tag):
            if text := element.get(bound):
                element.set(bound, _absolute(text, now))


def _absolute(text: str, now: float) -> str:
    moment = instant_after(now, text.strip())
    return text.strip() if moment is None else format_instant(moment)
