"""How a ManagedJob stands. Its staging comes before its jobs run, and after they have left the queue."""

from collections.abc import Callable

from gridcondor.client.pool import Pool
from gridcondor.messages.common import HoldCode, JobStatus
from gridcondor.messages.gram import MANAGED_JOB, GramState, PartPage, PartStatus, QueryManagedJob
from gridcondor.messages.scheduler import QueryHistory, QueryJobs
from gridcontainer.client import LONGEST_WAIT_SECONDS
from gridcontainer.messages import ogsi
from gridcontainer.soap import NotAuthorized

BEFORE_THE_QUEUE = (GramState.UNSUBMITTED, GramState.STAGE_IN)

_HELD_BY_A_USER = (
    f"JobStatus == {JobStatus.HELD:d} && "
    f"member(HoldReasonCode, {{{HoldCode.USER_REQUEST:d}, {HoldCode.SUBMITTED_ON_HOLD:d}}})"
)


class Managed:
    def __init__(self, pool: Pool, handle: str) -> None:
        self._pool, self.handle = pool, handle
        self.parts: dict[int, PartStatus] = {}
        self._take(pool.call(QueryManagedJob(-1), handle))

    @classmethod
    def of(cls, pool: Pool, ids: tuple[str, ...]) -> list["Managed"]:
        """Those that these jobs belong to, and that still exist. With no ids, of the caller's queued jobs."""
        wanted = (ids, f"isString({MANAGED_JOB})", (MANAGED_JOB,))
        jobs = [*pool.ads(QueryJobs(*wanted, own=not ids)), *(pool.ads(QueryHistory(*wanted)) if ids else ())]
        found = []
        for handle in dict.fromkeys(job.get_str(MANAGED_JOB) for job in jobs):
            try:
                found.append(cls(pool, handle))
            except (ogsi.NoReferencesAvailable, NotAuthorized):  # It has gone, or is another user's.
                continue
        return found

    def _take(self, page: PartPage) -> None:
        self.status, self._version = page.status, page.version
        self.parts |= {part.number: part for part in page.parts}

    def _until(self, reached: Callable[[PartStatus], bool]) -> None:
        def ask(seconds: float) -> PartPage:
            return self._pool.client.call(self.handle, QueryManagedJob(self._version, seconds))

        self._take(ask(0))
        while not all(part.state.has_ended or reached(part) for part in self.parts.values()):
            self._take(self._pool.polling(ask, LONGEST_WAIT_SECONDS))

    def until_staged(self) -> None:
        self._until(lambda part: part.holding or part.state not in BEFORE_THE_QUEUE)

    def until_at_rest(self) -> None:
        """It has ended, or cannot go on without its owner."""
        self._until(lambda part: part.holding or self._is_held_by_a_user(part))

    def _is_held_by_a_user(self, part: PartStatus) -> bool:
        """Any other hold ends in a restart or a failure."""
        held = QueryJobs((str(part.cluster_id),), _HELD_BY_A_USER, ("ProcId",))
        return bool(part.detail and part.cluster_id and list(self._pool.ads(held, limit=1)))

    def until_ended(self) -> None:
        self._until(lambda part: False)

    def clusters(self) -> list[str]:
        return [str(part.cluster_id) for part in self.parts.values() if part.cluster_id]
