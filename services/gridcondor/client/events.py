"""Following job events from a sequence number, so that an outage loses and repeats none."""

from collections.abc import Sequence

from gridcondor.client.jobs import ID_ATTRIBUTES, clusters_of
from gridcondor.client.pool import SCHEDULER, Pool
from gridcondor.messages.common import CONDOR, MATERIALIZED, job_id_of
from gridcondor.messages.scheduler import GetEvents, JobEvent, QueryJobs
from gridcontainer.client import LONGEST_WAIT_SECONDS

GAP = "Gap"
LAST_EVENTS = ("Terminated", "Aborted")


class EventReader:
    """Reads until the jobs named have left the queue or, if none is named, for ever."""

    def __init__(
        self, pool: Pool, ids: Sequence[str], after: int | None, attributes: Sequence[str] = ()
    ) -> None:
        """With no `after`, it starts from now."""
        self._pool, self._ids, self._attributes = pool, tuple(ids), tuple(attributes)
        self._queued: set[str] = set()
        self._through = 0  # The last events of the jobs that are not queued lie no later than this.
        if after is None:
            latest = pool.retrying(lambda: pool.client.service_data(SCHEDULER, CONDOR["lastEventSequence"]))
            after = latest[0].decode(int)
        self._after = after
        if ids:
            self._look_at_queue()
            found = {*self._queued, *clusters_of(self._queued)}
            if missing := [job_id for job_id in ids if job_id not in found]:
                pool.find(missing, ID_ATTRIBUTES)  # Refuses a job that never was.

    def _look_at_queue(self) -> None:
        pages = list(self._pool.pages(QueryJobs(self._ids, projections=(*ID_ATTRIBUTES, MATERIALIZED))))
        self._queued = {job_id_of(job) for _, jobs in pages for job in jobs}
        self._through = pages[-1][0].sequence or 0

    def next_batch(self) -> list[JobEvent] | None:
        """None after the last."""
        more_to_come = self._queued or not self._ids
        if not more_to_come and self._after >= self._through:
            return None
        answer = self._pool.polling(
            lambda wait: self._pool.client.call(
                SCHEDULER, GetEvents(self._after, wait, self._ids, projections=self._attributes)
            ),
            LONGEST_WAIT_SECONDS if more_to_come else 0,
        )
        if self._ids and any(event.type == GAP for event in answer.events):
            self._look_at_queue()
        self._queued -= {event.job_id for event in answer.events if event.type in LAST_EVENTS}
        self._after = answer.sequence
        return list(answer.events)
