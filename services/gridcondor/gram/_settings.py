import os
import pkgutil
from dataclasses import dataclass, field

from gridcontainer.settings import BadSetting


@dataclass(frozen=True)
class GramSettings:
    sessions: str = field(default_factory=lambda: os.environ.get("TMPDIR") or "/var/tmp")
    keep_days: float = 7
    manager: str | None = None  # For requests that name none.
    # What the built-in policy grants to managed services.
    service_users: list[str] = field(default_factory=lambda: ["*"])
    service_managers: list[str] = field(default_factory=lambda: ["*"])
    max_services: int = 100
    max_services_per_user: int = 10
    max_service_cpus: int | None = None
    max_service_memory: int | None = None  # MiB.
    max_restarts: int = 100
    policy: str | None = None  # A function that decides instead.

    def __post_init__(self) -> None:
        if not os.path.isabs(self.sessions):
            raise BadSetting("sessions", "must be an absolute path")
        if not self.keep_days > 0:
            raise BadSetting("keep_days", "must be more than 0")
        for name, value in vars(self).items():
            if isinstance(value, int) and value < 0:
                raise BadSetting(name, "cannot be negative")
        try:
            if self.policy is not None and not callable(pkgutil.resolve_name(self.policy)):
                raise TypeError("it is not a function")
        except Exception as error:
            raise BadSetting(
                "policy", f"cannot load {self.policy!r} as package.module:function: {error}"
            ) from None
