import re
from dataclasses import dataclass, field

from gridcontainer import plugins
from gridcontainer.home import ROLES, Home, is_loopback
from gridcontainer.limits import MESSAGE_BYTES, limits_in
from gridcontainer.security import Certificates
from gridcontainer.settings import BATCH_ENGINES, BUILT_IN_ENGINE, BadSetting, Settings, nearest


@dataclass(frozen=True)
class ContainerSettings:
    host: str = "127.0.0.1"
    port: int | None = None  # None: the last one if it is free, so that generated stubs keep working.
    public_url: str | None = None
    engine: str = BUILT_IN_ENGINE
    roles: list[str] | None = None  # None: all, or those that a member was invited for.
    services: list[str] | None = None  # None: all that are installed, less those of other roles.
    extra_services: list[str] = field(default_factory=list)
    reload_code: bool = False
    force_soap: bool = False
    max_message_bytes: int = MESSAGE_BYTES.default  # The older name of limits.message_bytes.

    def __post_init__(self) -> None:
        if self.port is not None and not 0 <= self.port <= 65535:
            raise BadSetting("port", "must be from 0 to 65535")
        if self.public_url is not None and not re.fullmatch(
            r"https?://[^\s/?#]+(/[^\s?#]*)?", self.public_url
        ):
            raise BadSetting("public_url", "must be an http or https URL with no query")
        built_in = (BUILT_IN_ENGINE, *BATCH_ENGINES)
        if self.engine not in built_in and self.engine not in (engines := plugins.engines()):
            raise BadSetting("engine", f"must be one of {', '.join(sorted({*built_in, *engines}))}")
        if self.roles is not None and (not self.roles or set(self.roles) - set(ROLES)):
            raise BadSetting("roles", f"must be one or more of {', '.join(ROLES)}")
        if self.roles and self.services is not None:
            raise BadSetting("roles", "has no effect, since container.services names the services")
        if self.services and (
            unknown := set(self.services) - (known := plugins.services(self.engine).keys())
        ):
            raise BadSetting(
                "services",
                f"{min(unknown)} is not among {', '.join(sorted(known))}" + nearest(min(unknown), known),
            )
        for reference in self.extra_services:
            if not re.fullmatch(r"([^\0]+\.py|\w+(\.\w+)*):\w+", reference):
                raise BadSetting("extra_services", f"{reference!r} is not FILE.py:Class or module:Class")
        if self.reload_code and not any(".py:" in reference for reference in self.extra_services):
            raise BadSetting(
                "reload_code", "there is no file to watch; give one with --service FILE.py:Class"
            )
        if self.max_message_bytes < MESSAGE_BYTES.least:
            raise BadSetting(
                "max_message_bytes", f"must be at least {MESSAGE_BYTES.least}, to hold a chunk of a file"
            )

    @property
    def address(self) -> str:
        return "127.0.0.1" if self.host.lower() == "localhost" else self.host


def limits_of(settings: Settings) -> dict[str, int]:
    settings.table("container", ContainerSettings)  # Checks max_message_bytes.
    return limits_in(settings)


def wants_tls(home: Home, settings: Settings) -> bool:
    """A container with a host certificate speaks only TLS, and one without must stay on loopback."""
    if Certificates(home, lambda: settings).host():
        return True
    if not is_loopback(host := settings.table("container", ContainerSettings).host):
        raise settings.error(
            "container",
            "host",
            f"container.host: {host!r} is not a loopback address, so it needs TLS;"
            " make a certificate with `gridcontainer cert ca` and `cert host`, or set tls.certificate",
        )
    return False
