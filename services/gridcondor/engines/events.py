"""Job events in the container's event log, and the users' own logs that are written from them."""

import asyncio
import errno
import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from gridcondor.classad import ClassAd, from_json_object
from gridcondor.common.event_ads import MAX_PROJECTION, chosen_attributes
from gridcondor.common.job_ids import JobId, Selection
from gridcondor.common.pages import page_limit
from gridcondor.engines._late_logs import Entry
from gridcondor.engines._user_logs import Batch, Complain, UserLogs
from gridcondor.engines.tables import AdTables
from gridcondor.messages.common import CONDOR, Ad
from gridcondor.messages.scheduler import GetEvents, JobEvent, JobEvents
from gridcondor.transfer import Account, TransferError
from gridcondor.userlog import format_event
from gridcontainer.events import GAP, Event, EventLog, Payloads
from gridcontainer.hosting import Container, Pulse, bounded_wait, sliced, topic_of
from gridcontainer.security import Caller
from gridcontainer.settings import BUILT_IN_ENGINE
from gridcontainer.soap import AnyElement, InvalidRequest, LimitExceeded, NotAuthorized, element_name

_ROOT = CONDOR["Job"]
_TYPES = (
    "Submit",
    "Execute",
    "Evicted",
    "ShadowException",
    "Held",
    "Released",
    "Edited",
    "Terminated",
    "Aborted",
    "Suspended",
    "Unsuspended",
    "PolicyViolation",
    "Disconnected",
    "Reconnected",
    "ReconnectFailed",
    "Checkpointed",
    "Generic",
    "NodeExecute",
    "NodeTerminated",
    "GridSubmit",
    "GridResourceDown",
    "GridResourceUp",
)
TOPICS = {topic: element_name(JobEvent) for topic in ((_ROOT,), *(topic_of(_ROOT, name) for name in _TYPES))}

_SCHEMA = ["CREATE TABLE engine_in_use (name TEXT NOT NULL, since INTEGER NOT NULL)"]
_EVENTS_PER_WRITE = 2000
_STUCK_LOG_SECONDS = 5  # Past this, one hung folder no longer holds back everyone's answers.
_REPLY_CHARACTERS = 8 * 2**20


class JobEventLog:
    def __init__(self, container: Container, source: str, tables: AdTables) -> None:
        self._log, self._store, self._source = container.shared(EventLog), container.store, source
        self._container = container
        self._tables, self._consumer = tables, f"{source}/user logs"
        self._saved = self._written = self._log.cursor(self._consumer)
        self._appended = self._log.last  # No event for a user's log comes after this one.
        self._progress, self._work = Pulse(), Pulse()
        self._user_logs = UserLogs(container, tables.prefix)
        self._payloads = container.shared(Payloads)
        self._payloads.writers[source, _ROOT.tag] = self._payload
        self._store.migrate("engines", _SCHEMA)
        self._engine, self._since = container.engine, 0
        self.completed = 0  # Jobs, since the Scheduler started.

    def load(self) -> None:
        # The job ids in another engine's events are not this one's, and may be the same.
        name, self._since = next(iter(self._store.read("SELECT * FROM engine_in_use")), (BUILT_IN_ENGINE, 0))
        if name != self._engine:
            self._since = self.last
            self._store.write("DELETE FROM engine_in_use")
            self._store.write("INSERT INTO engine_in_use VALUES (?, ?)", (self._engine, self._since))
        self._written = max(self._written, self._since)
        self._user_logs.late.load()
        self._log.holds[self._source] = lambda: self._written if self._written < self._appended else self.last
        self._payloads.barriers[self._source] = self.settled

    @property
    def last(self) -> int:
        return self._log.last

    def append(
        self,
        job_id: JobId,
        ad_text: str,
        user: str,
        log: str | None,
        type: str,
        time: float,
        details: dict[str, Any],
    ) -> None:
        """`ad_text` has what the job does not share with its cluster."""
        self.append_for_each(job_id, [ad_text], user, log, time, [(type, details)])

    def append_for_each(
        self,
        first: JobId,
        ad_texts: Sequence[str],
        user: str,
        log: str | None,
        time: float,
        events: Sequence[tuple[str, dict[str, Any]]],
    ) -> None:
        """The same types and details for consecutive jobs."""
        whose, before = {"User": user, "UserLog": log} if log else {"User": user}, self._log.last
        cluster, start = first
        self._log.append_for_each(
            self._source,
            _ROOT.tag,
            [(f"{cluster}.{proc}", text) for proc, text in enumerate(ad_texts, start)],
            time,
            [(type, details | whose) for type, details in events],
        )
        self.completed += len(ad_texts) * sum(type == "Terminated" for type, _ in events)
        if self._written >= self._appended:  # The writer need not read what no log is to have.
            self._written = before if log else self._log.last
        if log:
            self._appended = self._log.last
        if self._has_work():
            self._work.fire()

    def _has_work(self) -> bool:
        return self._written < self._appended or self._written - self._saved >= _EVENTS_PER_WRITE

    def append_gap(self, reason: str) -> None:
        self._log.append_gap(self._source, reason)

    async def settled(self, sequence: int | None = None) -> int:
        """Wait until what has happened is in the store and in the users' logs, so that it may be told."""
        through = self.last if sequence is None else min(sequence, self.last)
        needed = min(through, self._appended)
        await self._store.committed()
        if not self._store.read_only:  # Then nothing writes the logs.
            await self._progress.until(lambda: self._written >= needed, _STUCK_LOG_SECONDS)
        return through

    async def read(self, request: GetEvents, caller: Caller) -> JobEvents:
        selection, limit = Selection(request.job_ids), page_limit(request.limit)
        if len(request.projections) > MAX_PROJECTION:
            raise LimitExceeded(f"the projection is past the limit of {MAX_PROJECTION} names")
        if request.after > self.last:
            raise InvalidRequest(f"after is {request.after}, but the last event is {self.last}")
        clusters = {
            str(cluster) for cluster in (*selection.clusters, *(job.cluster for job in selection.jobs))
        }
        deadline, after, backlog = (
            time.monotonic() + bounded_wait(request.wait),
            max(request.after, self._since),
            self.last,
        )
        while True:
            wait = max(deadline - time.monotonic(), 0)
            events, after = await self._log.read(self._source, after, limit, wait, clusters)
            wanted = [
                event
                for event in events
                if event.topic == GAP
                or (
                    event.topic == _ROOT.tag
                    and event.is_for(caller)
                    and JobId.parse(event.subject) in selection
                )
            ]
            if wanted or (not wait and after >= backlog):
                break
            await asyncio.sleep(0)
        await self.settled(after)
        messages, room = [], _REPLY_CHARACTERS
        async for event in sliced(wanted):
            messages.append(self._message(event, request.projections, brief=request.brief))
            if (room := room - sum(len(attribute.value) for attribute in messages[-1].attributes)) <= 0:
                return JobEvents(tuple(messages), event.sequence)
        return JobEvents(tuple(messages), after)

    def _payload(self, event: Event, projection: Sequence[str]) -> AnyElement:
        return AnyElement.of(self._message(event, projection))

    def _message(self, event: Event, projection: Sequence[str], *, brief: bool = False) -> JobEvent:
        return _message(
            event, projection if event.sequence > self._since else (), self._tables.ad_from, brief
        )

    async def write_user_logs(
        self, account_of: Callable[[ClassAd], Account], unwritable: Callable[[JobId, TransferError], None]
    ) -> None:
        def account_for(job_id: str) -> Account:
            return account_of(self._tables.ad_from(JobId.parse(job_id).cluster, "{}"))

        def complain(job_id: str, problem: TransferError) -> None:
            unwritable(JobId.parse(job_id), problem)

        catching_up = self._container.spawn(self._user_logs.catch_up(account_for, complain))
        try:
            await self._write_new_entries(account_for, complain)
        finally:
            catching_up.cancel()

    async def _write_new_entries(self, account_for: Callable[[str], Account], complain: Complain) -> None:
        recovering = True
        while True:
            await self._work.until(self._has_work)
            if self._written >= self._appended:
                self._save_cursor()
                continue
            events, through = await self._log.read(self._source, self._written, _EVENTS_PER_WRITE, 0)
            logs: dict[Account, dict[str, list[Event]]] = defaultdict(lambda: defaultdict(list))
            async for event in sliced(events):
                if "UserLog" in event.details:
                    try:
                        account = account_for(event.subject)
                    except NotAuthorized as refusal:
                        complain(event.subject, TransferError(refusal.description, errno.EPERM))
                    else:
                        logs[account][event.details["UserLog"]].append(event)
            if logs:
                # After a crash, the batch must begin where this one does for its written part to be found.
                self._save_cursor()
                await self._store.committed()
                batches = {account: await _batch(paths, complain) for account, paths in logs.items()}
                await self._user_logs.append(batches, recovering)
            self._written, recovering = through, recovering and bool(events) and events[0].topic == GAP
            if logs or through - self._saved >= _EVENTS_PER_WRITE:
                self._save_cursor()
            self._progress.fire()
            await asyncio.sleep(0)

    def forget_cursor(self) -> None:
        self._log.forget(self._consumer)

    def _save_cursor(self) -> None:
        if self._saved != self._written:
            self._log.advance(self._consumer, self._written)
            self._saved = self._written


def tell_without_queue(container: Container, source: str) -> None:
    """Subscribers still get the events of a queue that is gone, less its clusters' attributes."""

    def payload(event: Event, projection: Sequence[str]) -> AnyElement:
        return AnyElement.of(_message(event, projection, lambda _, text: from_json_object(json.loads(text))))

    payloads = container.shared(Payloads)
    payloads.writers[source, _ROOT.tag] = payload
    payloads.barriers.pop(source, None)
    container.shared(EventLog).holds.pop(source, None)


def _message(
    event: Event, projection: Sequence[str], ad_from: Callable[[int, str], ClassAd], brief: bool = False
) -> JobEvent:
    if event.topic == GAP:
        return JobEvent(event.sequence, "0", "Gap", event.time, "", reason=event.details["reason"])
    details = dict(event.details)
    owner = details.pop("User").partition("@")[0]
    details.pop("UserLog", None)
    attributes = ClassAd() if brief else from_json_object(details)
    if projection:
        ad = ad_from(JobId.parse(event.subject).cluster, event.snapshot or "{}")
        attributes.update(chosen_attributes(ad, projection))
    return JobEvent(
        event.sequence,
        event.subject,
        event.type,
        event.time,
        owner,
        details.get("ExitCode"),
        details.get("ExitSignal"),
        next(filter(None, map(details.get, ("Reason", "HoldReason", "Message", "Info"))), None),
        details.get("ShadowHandle"),
        Ad.typed(attributes).attributes,
    )


async def _batch(logs: dict[str, list[Event]], complain: Complain) -> Batch:
    return Batch({path: await _entries(events) for path, events in logs.items()}, complain)


async def _entries(events: list[Event]) -> list[Entry]:
    return [
        Entry(event.sequence, event.subject, text)
        async for event in sliced(events)
        if (text := format_event(event.type, *JobId.parse(event.subject), event.time, event.details))
    ]
