"""All that is stored of a group."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from gridcondor.messages.glideins import StartGlideins

SCHEMA = ["CREATE TABLE glideins (id TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID"]


@dataclass
class Glidein:
    pass_id: str
    papers: str | None  # Until its job is known to be queued.
    job_id: str | None = None
    joined: bool = False
    is_withdrawn: bool = False  # So its end is no failure.


@dataclass
class Record:
    terms: StartGlideins
    owner: str
    identity: tuple[Any, ...]
    warnings: list[str]
    glideins: dict[str, Glidein] = field(default_factory=dict)  # By name, while their jobs are queued.
    submitted: int = 0
    failures: int = 0  # In a row.
    failed_at: float = 0
    problem: str = ""

    def text(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def parse(cls, text: str) -> Self:
        fields = json.loads(text)
        terms = StartGlideins(**fields["terms"] | {"commands": tuple(fields["terms"]["commands"])})
        glideins = {name: Glidein(**one) for name, one in fields["glideins"].items()}
        return cls(**fields | {"terms": terms, "glideins": glideins})
