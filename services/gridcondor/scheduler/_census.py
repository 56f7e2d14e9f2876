"""How many jobs each user has, queued or staged, in all of a container's Schedulers."""

import weakref
from typing import Protocol

from gridcontainer.hosting import Container, Quota


class Counting(Protocol):
    def most_jobs(self) -> int:
        """Of all users together, which is quick to tell."""

    def jobs_of(self, user: str) -> int: ...


class Census:
    """Get it with `container.shared(Census)`."""

    def __init__(self, container: Container) -> None:
        self.queues: weakref.WeakValueDictionary[str, Counting] = weakref.WeakValueDictionary()  # By prefix.

    def check_room(self, quota: Quota, user: str, jobs: int) -> None:
        queues = list(self.queues.values())
        if jobs and sum(queue.most_jobs() for queue in queues) + jobs > (quota["jobs"] or 0):
            quota.check("jobs", sum(queue.jobs_of(user) for queue in queues) + jobs, "jobs")
