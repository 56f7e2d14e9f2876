"""How long events are kept, and where they may be sent."""

import ipaddress
from dataclasses import dataclass, field
from functools import cached_property

from gridcontainer.hosting import Container
from gridcontainer.settings import BadSetting

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

# Clouds keep their machines' credentials at link-local addresses, and at the two single ones here.
_SENSITIVE = (
    *("169.254.0.0/16", "fe80::/10", "100.100.100.200/32", "fd00:ec2::254/128"),
    *("0.0.0.0/8", "::/128", "224.0.0.0/3", "ff00::/8"),
)
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")


@dataclass(frozen=True)
class NotificationSettings:
    keep_events: int = 1_000_000
    keep_days: float = 30
    allow: list[str] = field(default_factory=lambda: ["0.0.0.0/0", "::/0"])
    deny: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.keep_events < 100:
            raise BadSetting("keep_events", "must be at least 100")
        if self.keep_days <= 0:
            raise BadSetting("keep_days", "must be more than 0")
        _ = self._rules

    @cached_property
    def _rules(self) -> list[tuple[Network, bool]]:
        """The narrowest network first. Of two alike, `deny` outranks `allow`, which outranks our own."""
        rules = [
            *((_network("deny", text), False) for text in self.deny),
            *((_network("allow", text), True) for text in self.allow),
            *((ipaddress.ip_network(text), False) for text in _SENSITIVE),
        ]
        return sorted(rules, key=lambda rule: -rule[0].prefixlen)

    def permits(self, host: str) -> bool:
        """Whether a consumer may be dialled at this numeric address."""
        try:
            address = ipaddress.ip_address(host.partition("%")[0])
        except ValueError:
            return False
        if isinstance(address, ipaddress.IPv6Address):  # Some are another spelling of an IPv4 address.
            translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
            address = address.ipv4_mapped or address.sixtofour or translated or address
        return next((allowed for network, allowed in self._rules if address in network), False)


def _network(key: str, text: str) -> Network:
    try:
        return ipaddress.ip_network(text.strip(), strict=False)
    except ValueError:
        raise BadSetting(key, f"{text!r} is not an address, or a network such as 10.0.0.0/8") from None


def settings_of(container: Container) -> NotificationSettings:
    """Ask at each use, since the Master can reload them."""
    return container.settings.table("notification", NotificationSettings)
