"""Spellings that the standards' schemas forbid and their clients use, rewritten as the schemas have them."""

import time
from contextlib import suppress

from gridcontainer.soap._names import OGSI, WSRF_RL, WSRF_RP, XSD, XSI, QName, usual_prefixes
from gridcontainer.soap._scalars import format_instant, instant_after
from gridcontainer.soap._xml import Element, children, name_of

_TAKES_A_MOMENT = (OGSI["requestTerminationAfter"], OGSI["requestTerminationBefore"], OGSI["subscribe"])
_HOLD_A_QNAME = (WSRF_RP["GetResourceProperty"].tag, WSRF_RP["ResourceProperty"].tag, OGSI["name"].tag)


def respell(request: Element) -> None:
    # The standard's own examples leave the prefix off attributes that its schema qualifies.
    for element in request.iter(f"{{{OGSI.uri}}}*"):
        for name in map(str, element.keys()):
            if not name.startswith("{"):
                element.set(OGSI[name].tag, element.attrib.pop(name, ""))
    _drop_base_types(request)
    _respell_times(request)
    _respell_names(request)
    # The standard lets a dialect's expression be an element. None of ours is, and the operation says so.
    for expression in children(request, WSRF_RP["QueryExpression"]):
        if len(expression):
            expression[:], expression.text = [], None


def _drop_base_types(request: Element) -> None:
    """Axis 1.4 labels a value of a restricted simple type, such as a handle, with the type's base."""
    for element in request.iter(f"{{{OGSI.uri}}}*", f"{{{name_of(request).namespace}}}*"):
        prefix = element.get(XSI["type"].tag, "").strip().rpartition(":")[0]
        if element.nsmap.get(prefix or None) == XSD.uri:
            element.attrib.pop(XSI["type"].tag, "")


def _respell_times(request: Element) -> None:
    """Each standard takes durations and nil in some places only, and people carry the habit over."""
    now = time.time()
    for element in request.iterchildren(OGSI["terminationTime"].tag, OGSI["expirationTime"].tag):
        nil = element.attrib.pop(XSI["nil"].tag, "") in ("true", "1")
        if name_of(request) in _TAKES_A_MOMENT:
            element.text = "infinity" if nil else _absolute(element.text or "", now)
        for bound in (OGSI["after"].tag, OGSI["before"].tag):
            if text := element.get(bound):
                element.set(bound, _absolute(text, now))
    if name_of(request) == WSRF_RL["SetTerminationTime"]:
        for element in request.findall(f"{{{WSRF_RL.uri}}}*"):
            if element.get(XSI["nil"].tag) in ("true", "1") and not element.text:
                request.remove(element)
            elif name_of(element).local in ("RequestedTerminationTime", "RequestedLifetimeDuration"):
                element.tag = WSRF_RL["RequestedTerminationTime"].tag
                element.text = _absolute(element.text or "", now)


def _absolute(text: str, now: float) -> str:
    moment = instant_after(now, text.strip())
    return text.strip() if moment is None else format_instant(moment)


def _respell_names(request: Element) -> None:
    """Most stubs cannot declare a prefix that only text uses."""
    for element in request.iter(*_HOLD_A_QNAME):
        element.text = _declared(element, element.text or "")
    for element in request.iter(WSRF_RP["Delete"].tag):
        if text := element.get("ResourceProperty"):
            element.set("ResourceProperty", _declared(element, text))


def _declared(element: Element, text: str) -> str:
    """The QName meant by `{uri}local`, or by a prefix that our own documents use."""
    prefix, _, local = (text := text.strip()).partition(":")
    if text.startswith("{"):
        name = QName.from_tag(text)
    elif prefix not in element.nsmap and (uri := usual_prefixes().get(prefix)):
        name = QName(uri, local)
    else:
        return text
    # An attribute makes lxml declare a prefix. Its own way, an etree.QName as the text, crashes the
    # process if the namespace is the default one.
    with suppress(ValueError, KeyError):
        element.set(name.tag, "")
        del element.attrib[name.tag]
    prefixes = (prefix for prefix, uri in element.nsmap.items() if prefix and uri == name.namespace)
    return next((f"{prefix}:{name.local}" for prefix in prefixes), text)
