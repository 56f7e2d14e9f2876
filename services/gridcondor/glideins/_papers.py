"""What a glide-in is sent with. It is the job's standard input, since it holds a token and ads are public."""

import json
from dataclasses import asdict, dataclass
from typing import Self


@dataclass(frozen=True)
class Papers:
    name: str
    token: str
    head_url: str
    head_id: str
    head_machine: str  # If the URL is a loopback address, it leads to the pool only from there.
    authorities: str  # In PEM. Empty without TLS.
    collector: str
    user: str | None  # Whose jobs it runs. None: everyone's.
    group: str
    cpus: int
    memory: int | None
    idle: int
    lifetime: int
    disk: str | None  # The FileSystemDomain, if it shares one.

    def text(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def parse(cls, text: str) -> Self:
        """A later release may send more."""
        given = json.loads(text)
        return cls(**{name: given[name] for name in cls.__dataclass_fields__})
