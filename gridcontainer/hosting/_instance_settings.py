import dataclasses
from dataclasses import dataclass

from gridcontainer.settings import BadSetting


@dataclass(frozen=True)
class InstanceSettings:
    """The table `[instances]`. Each limit is for one authored service."""

    idle_seconds: float = 300
    call_seconds: float = 120
    threads: int = 32
    max_count: int = 100_000
    max_in_memory: int = 10_000
    max_state_bytes: int = 2**20

    def __post_init__(self) -> None:
        for key, value in dataclasses.asdict(self).items():
            if value <= 0:
                raise BadSetting(key, "must be above 0")
