"""A container that passes a call on has checked its credential, and says in a header whose call it is."""

import json
import socket
from typing import NamedTuple

from gridcontainer.security import Caller, Identity, Level, Origin
from gridcontainer.soap import NotAuthorized

RELAYED_FOR = "Relayed-For"
RELAYED_BASE = "Relayed-Base"  # Like Host, it only shapes the addresses in an answer.
NOBODY = {RELAYED_FOR: "null"}


class Login(NamedTuple):
    identity: Identity
    user: str | None = None  # If the credential itself says; otherwise the mapfile does.
    origin: Origin | None = None
    portal: str | None = None
    clients: tuple[str, ...] = ()


def vouch_for(caller: Caller) -> dict[str, str]:
    record = {
        "user": caller.name if "@" in caller.name else f"{caller.name}@{socket.gethostname()}",
        "levels": sorted(level.value for level in caller.levels),
        "subject": caller.identity.subject,
        "limited": caller.identity.limited,
        "portal": caller.portal,
        "clients": caller.clients,
        "origin": caller.origin and [caller.origin.container_id, sorted(caller.origin.roles)],
    }
    if caller.origin and caller.origin.user:  # An earlier release cannot confine it, and must refuse it.
        record |= {"levels": [], "visitor": [caller.origin.user, record["levels"]]}
    return {RELAYED_FOR: json.dumps(record)} | ({RELAYED_BASE: caller.base_url} if caller.base_url else {})


def vouched_login(header: str, at_most: frozenset[Level]) -> Login:
    try:
        record = json.loads(header)
        user, names = record["visitor"] if "visitor" in record else (None, record["levels"])
        levels = frozenset(map(Level, names)) & at_most
        identity = Identity(
            "RELAYED", str(record["subject"]), levels, levels, limited=bool(record["limited"])
        )
        origin = record["origin"] and Origin(str(record["origin"][0]), frozenset(record["origin"][1]), user)
        portal, clients = record["portal"] and str(record["portal"]), tuple(map(str, record["clients"]))
        return Login(identity, str(record["user"]), origin or None, portal or None, clients)
    except (ValueError, TypeError, LookupError, RecursionError):
        raise NotAuthorized("no credential came with the relayed call") from None
