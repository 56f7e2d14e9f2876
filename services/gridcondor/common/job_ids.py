from collections.abc import Iterable
from typing import NamedTuple

from gridcontainer.soap import InvalidRequest


class JobId(NamedTuple):
    cluster: int
    proc: int

    def __str__(self) -> str:
        return f"{self.cluster}.{self.proc}"

    @classmethod
    def parse(cls, text: str) -> "JobId":
        """A cluster's id alone stands for its first job."""
        parts = text.split(".")
        if len(parts) > 2 or not all(part.isascii() and part.isdigit() and len(part) <= 10 for part in parts):
            raise InvalidRequest(f"{text!r} is not a job id such as 12.3")
        return cls(int(parts[0]), int(parts[1]) if parts[1:] else 0)


class Selection:
    """Whole clusters and single jobs. With neither, every job."""

    def __init__(self, ids: Iterable[str]) -> None:
        parsed = {text: JobId.parse(text) for text in ids}
        self.clusters = {job_id.cluster for text, job_id in parsed.items() if "." not in text}
        self.jobs = {job_id for job_id in parsed.values() if job_id.cluster not in self.clusters}
        self.everything = not parsed

    def __contains__(self, job_id: JobId) -> bool:
        return self.everything or job_id.cluster in self.clusters or job_id in self.jobs
