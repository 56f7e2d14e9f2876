import os
from dataclasses import dataclass, field

from gridcontainer.settings import BadSetting

_RANGES = {"workers": (1, 64), "patience": (1, 3600), "poll": (0.1, 3600), "queries_per_second": (0.1, 1000)}


@dataclass(frozen=True)
class SiteSettings:
    """The `[htcondor]` table."""

    # None here and below: as HTCondor's own tools would find it.
    config: str | None = field(default=None, metadata={"environment": "CONDOR_CONFIG"})
    token: str | None = None
    schedd: str | None = None
    collector: str | None = None
    event_log: str | None = None
    workers: int = 4
    patience: float = 60
    poll: float = 5
    queries_per_second: float = 20
    confine: bool = True

    def __post_init__(self) -> None:
        for key in ("config", "token", "event_log"):
            if (path := getattr(self, key)) is not None and not os.path.isabs(path):
                raise BadSetting(key, "must be an absolute path")
        for key in ("config", "token"):
            path = getattr(self, key)
            if path is not None and not (os.path.isfile(path) and os.access(path, os.R_OK)):
                raise BadSetting(key, f"{path} is not a file that the container's account can read")
        for key, (least, most) in _RANGES.items():
            if not least <= getattr(self, key) <= most:
                raise BadSetting(key, f"must be from {least} to {most}")
