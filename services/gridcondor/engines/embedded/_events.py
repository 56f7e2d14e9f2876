"""Job events in the container's event log, and the users' own logs that are written from them."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from gridcondor.classad import from_json_object
from gridcondor.common.job_ids import JobId, Selection
from gridcondor.common.pages import page_limit
from gridcondor.common.slices import sliced
from gridcondor.messages.common import Ad
from gridcondor.messages.scheduler import GetEvents, JobEvent, JobEvents
from gridcondor.transfer import TransferError, append_text, as_user
from gridcondor.userlog import format_event
from gridcontainer.events import Event, EventLog
from gridcontainer.hosting import Container, Pulse, bounded_wait

_TOPIC = "Job"
_EVENTS_PER_WRITE = 2000
_STUCK_LOG_SECONDS = 5  # Past this, one hung folder no longer holds back everyone's answers.


class JobEventLog:
    def __init__(self, container: Container, source: str) -> None:
        self._log, self._store, self._source = container.shared(EventLog), container.store, source
        self._consumer = f"{source}/user logs"
        self._saved = self._written = self._log.cursor(self._consumer)
        self._progress = Pulse()

    @property
    def last(self) -> int:
        return self._log.last

    def append(
        self, job_id: JobId, owner: str, log: str | None, type: str, time: float, details: dict[str, Any]
    ) -> None:
        details = {"Owner": owner, **details, **({"UserLog": log} if log else {})}
        self._log.append(self._source, _TOPIC, str(job_id), type, time, details)

    async def settled(self, sequence: int | None = None) -> int:
        """Wait until what has happened is in the store and in the users' logs, so that it may be told."""
        through = self.last if sequence is None else min(sequence, self.last)
        await self._store.committed()
        await self._progress.until(lambda: self._written >= through, _STUCK_LOG_SECONDS)
        return through

    async def read(self, request: GetEvents) -> JobEvents:
        selection, limit = Selection(request.job_ids), page_limit(request.limit)
        deadline, after, backlog = time.monotonic() + bounded_wait(request.wait), request.after, self.last
        while True:
            wait = max(deadline - time.monotonic(), 0)
            events, after = await self._log.read(self._source, after, limit, wait)
            wanted = [event for event in events if JobId.parse(event.subject) in selection]
            if wanted or (not wait and after >= backlog):
                break
            await asyncio.sleep(0)
        await self.settled(after)
        return JobEvents(tuple([_message(event, request.brief) async for event in sliced(wanted)]), after)

    async def write_user_logs(self, unwritable: Callable[[JobId, TransferError], None]) -> None:
        recovering = True
        while True:
            events, through = await self._log.read(self._source, self._written, _EVENTS_PER_WRITE, None)
            logs: dict[str, list[Event]] = defaultdict(list)
            for event in events:
                if "UserLog" in event.details:
                    logs[event.details["UserLog"]].append(event)
            if logs:
                # After a crash, the batch must begin where this one does for its written part to be found.
                self._save_cursor()
                await self._store.committed()
                texts = {path: await _entries(batch) for path, batch in logs.items()}
                for path, problem in (await as_user(_append_all, texts, recovering)).items():
                    for job_id in dict.fromkeys(event.subject for event in logs[path]):
                        unwritable(JobId.parse(job_id), problem)
            self._written, recovering = through, False
            if logs or through - self._saved >= _EVENTS_PER_WRITE:
                self._save_cursor()
            self._progress.fire()
            await asyncio.sleep(0)

    def _save_cursor(self) -> None:
        if self._saved != self._written:
            self._log.advance(self._consumer, self._written)
            self._saved = self._written


async def _entries(events: list[Event]) -> list[str]:
    return [
        text
        async for event in sliced(events)
        if (text := format_event(event.type, *JobId.parse(event.subject), event.time, event.details))
    ]


def _append_all(texts: dict[str, list[str]], skip_present: bool) -> dict[str, TransferError]:
    problems = {}
    for path, entries in texts.items():
        try:
            if entries:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                append_text(path, entries, skip_present)
        except (OSError, ValueError) as error:
            problems[path] = TransferError.wrap(f"cannot write the log {path}", error)
    return problems


def _message(event: Event, brief: bool) -> JobEvent:
    details = dict(event.details)
    owner = details.pop("Owner")
    details.pop("UserLog", None)
    return JobEvent(
        event.sequence,
        event.subject,
        event.type,
        event.time,
        owner,
        details.get("ExitCode"),
        details.get("ExitSignal"),
        details.get("Reason") or details.get("HoldReason") or details.get("Message"),
        () if brief else Ad.typed(from_json_object(details)).attributes,
    )
