"""What a Starter tells whoever follows its job: notices, usage, and the stamps that keep the lease."""

import time
from abc import ABC, abstractmethod
from collections import deque

from gridcondor.classad import ClassAd
from gridcondor.common.attempt import JobAttempt
from gridcondor.messages.execution import FollowJob, Notice, NoticeType, Phase, Progress
from gridcondor.runner import lease_clock
from gridcondor.starter._lease import Lease
from gridcondor.starter._legs import process_name
from gridcondor.starter._seat import Site
from gridcontainer.hosting import Service, bounded_wait, jumped, operation, service_data
from gridcontainer.security import Caller, Level
from gridcontainer.soap import AnyElement, response_name

_KEPT_NOTICES = 100
_ANSWERS_IN_A_LEASE = 3
_BRIEF_SECONDS = 0.02  # A job that is over by then has its start told with its end, which saves a commit.
_KEEP_RESULT_SECONDS = 2400  # After the job's end or the last read of an output, unless destroyed sooner.
_REJOIN_SECONDS = 60  # However old a result is, its Shadow has this long after a restart to claim it.


class FollowedAttempt(JobAttempt, ABC):
    def __init__(self, factory: Service, site: Site, starter_id: str) -> None:
        super().__init__(factory, starter_id)
        self._site = site
        self._lease: Lease | None = None
        self._notices: deque[Notice] = deque(maxlen=_KEPT_NOTICES)
        self._updates = 0
        self._leg = 0
        self._jumped = jumped()
        self._account = site.accounts.with_ids(None)
        self._shadow: str | None = None  # Only if the job calls it.

    @property
    def _process(self) -> str:
        return process_name(self.id, self._leg)

    def _start_time(self) -> float:
        """By the clock as it is set now."""
        if not self._started:
            return time.time()
        return self._started.get_float("JobCurrentStartDate") + jumped() - self._jumped

    def _keep_result(self, since: float) -> None:
        """A follower may be away for as long as the lease, and will still want it."""
        least = max(self._lease.seconds if self._lease else 0, _REJOIN_SECONDS)
        self._live_until(max(since + _KEEP_RESULT_SECONDS, time.time() + least))

    @abstractmethod
    def usage(self) -> ClassAd | None:
        """None until something has been measured."""

    def _announce_usage(self) -> None:
        self._updates += 1
        self._changed.fire()

    def tell(self, kind: NoticeType, reason: str | None = None) -> None:
        """A Starter that takes over after a restart numbers on from above, even if the clock was set back.

        The time since boot does that. With the job's start added, it is also past the time of day, by which
        an earlier release counted.
        """
        count = self._started.get_float("JobCurrentStartDate") + 1 + lease_clock() if self._started else 0
        number = max(int(count * 1e6), self._last_number() + 1)
        self._notices.append(Notice(number, kind.value, time.time(), reason))
        self._changed.fire()
        self.changed()

    def _last_number(self) -> int:
        return self._notices[-1].number if self._notices else 0

    @operation(Level.READ)
    async def follow_job(self, request: FollowJob, caller: Caller) -> Progress:
        wait, updates = bounded_wait(request.wait), self._updates
        if self._lease and request.stamp is None:
            wait = 0
        elif self._lease and request.stamp is not None:
            wait = min(wait, self._lease.seconds / _ANSWERS_IN_A_LEASE)
            if self._lease.renew(request.stamp, lease_clock()):
                self._site.runner.renew(self._process, self._lease.ends)
                self._changed.fire()

        def has_news() -> bool:
            moved = self._phase is not request.known_phase
            return moved or self._last_number() > request.after or self._updates > updates

        await self._changed.until(has_news, wait)
        if wait and request.known_phase is Phase.STAGING_IN and self._phase is not Phase.STAGING_IN:
            await self._changed.until(lambda: self._phase is Phase.ENDED, min(wait, _BRIEF_SECONDS))
        return self._progress(caller, request.after)

    def first_stamp(self, caller: Caller) -> AnyElement | None:
        """What a first `followJob` would answer, so that a job with a lease starts one call sooner."""
        return AnyElement.of(self._progress(caller), response_name(FollowJob)) if self._lease else None

    def _progress(self, caller: Caller, after: int = 0) -> Progress:
        notices = tuple(notice for notice in self._notices if notice.number > after)
        return Progress(self._status_for(caller), lease_clock(), self.usage(), notices)

    @service_data
    def notices(self, caller: Caller) -> tuple[Notice, ...]:
        return tuple(self._notices)
