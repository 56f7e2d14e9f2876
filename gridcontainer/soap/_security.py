"""The WS-Security header, as far as it can be read without cryptography."""

import time

from gridcontainer.soap._envelope import Envelope, SoapVersion, is_mandatory
from gridcontainer.soap._faults import NotAuthorized
from gridcontainer.soap._names import CORE, DS, WSSE, WSU, QName
from gridcontainer.soap._scalars import format_instant, parse_instant
from gridcontainer.soap._xml import Element, children, name_of

MAX_AGE_SECONDS = 300
CLOCK_SKEW_SECONDS = 60

# On the Timestamp of all that a container signs. Others choose much of what goes into a reply or a
# notification, and where it is sent, so no container takes such a signature for a login.
ORIGIN_ONLY = CORE["originOnly"]

_KNOWN = (DS["Signature"], WSU["Timestamp"], WSSE["BinarySecurityToken"], WSSE["UsernameToken"])


class SecurityHeader:
    def __init__(self, element: Element) -> None:
        self.element = element
        self.timestamp = only_child(element, WSU["Timestamp"])
        is_login = self.timestamp is None or self.timestamp.get(ORIGIN_ONLY.tag) is None
        self.signature = only_child(element, DS["Signature"]) if is_login else None
        self._username_token = only_child(element, WSSE["UsernameToken"])

    @classmethod
    def take_from(cls, envelope: Envelope) -> "SecurityHeader | None":
        found = [header for header in envelope.headers if name_of(header) == WSSE["Security"]]
        if not found:
            return None
        if found[1:]:
            raise NotAuthorized("wsse:Security is given twice")
        envelope.headers.remove(found[0])
        return cls(found[0])

    def check_understood(self, version: SoapVersion) -> None:
        unknown = [name for name in map(name_of, self.element) if name not in _KNOWN]
        if unknown and is_mandatory(self.element, version):
            raise NotAuthorized(f"{unknown[0]} in wsse:Security is not supported")

    @property
    def has_credential(self) -> bool:
        return self.signature is not None or self._username_token is not None

    def password(self) -> str:
        token = self._username_token
        if token is None or (password := only_child(token, WSSE["Password"])) is None:
            raise NotAuthorized("the UsernameToken needs a token as its Password")
        if not password.get("Type", "#PasswordText").endswith("#PasswordText"):
            raise NotAuthorized("the Password must be of the type PasswordText: tokens are stored hashed")
        return (password.text or "").strip()


def only_child(parent: Element, name: QName) -> Element | None:
    first, *others = (*children(parent, name), None)
    if others[1:]:
        raise NotAuthorized(f"{name} is given twice in {name_of(parent)}")
    return first


def fresh_until(timestamp: Element) -> float:
    """When a message goes stale. Raises NotAuthorized if it has, or if it is from the future."""
    now, created, expires = time.time(), _moment(timestamp, "Created"), _moment(timestamp, "Expires")
    if created is None:
        raise NotAuthorized("the Timestamp has no Created")
    clock = f"and the time here is {format_instant(int(now))}"
    if created > now + CLOCK_SKEW_SECONDS:
        raise NotAuthorized(f"the message is dated {format_instant(created)}, {clock}; check the clocks")
    end = created + MAX_AGE_SECONDS if expires is None else min(expires, created + MAX_AGE_SECONDS)
    if end <= now:
        raise NotAuthorized(f"the message is stale: it was good until {format_instant(end)}, {clock}")
    return end


def _moment(timestamp: Element, local: str) -> float | None:
    if (element := only_child(timestamp, WSU[local])) is None:
        return None
    try:
        return parse_instant(element.text or "")
    except (ValueError, OverflowError):
        raise NotAuthorized(f"the Timestamp's {local} is not an xsd:dateTime") from None
