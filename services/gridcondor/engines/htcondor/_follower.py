"""Following the schedd: by its event log where that can be read, and by surveys of its queue.

With a log, a survey only catches what the schedd failed to write as it crashed. The survey is taken first
and the log then read to its end, so what still differs has no event on its way.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterable

from gridcondor.bindings import event_log, queue
from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.common.ownership import USER
from gridcondor.engines.htcondor._commits import Commits
from gridcondor.engines.htcondor._ledger import Ledger
from gridcondor.engines.htcondor._schedd import Schedd
from gridcondor.engines.htcondor._story import Stage, inferred, stage_shown
from gridcondor.engines.htcondor._tables import FOREIGN_JOB_SECONDS
from gridcondor.engines.htcondor._translation import COMMIT
from gridcondor.messages.common import JobStatus
from gridcondor.site import SiteRefusal
from gridcontainer.hosting import Pulse, sliced
from gridcontainer.soap import Unavailable

SURVEY_SECONDS = 60  # When there is a log.
_RETRY_SECONDS = 1
_HOLD_SECONDS = 2  # A shadow logs a hold before it tells the schedd.
_REST_PER_SECOND = 4  # After a survey, so that those of a long queue take a bounded share of the schedd.
_MOST_UNSEEN = 10_000
_WAITING_FOR_FILES = 16  # The hold code of a job that is being spooled.
_ENDED = (JobStatus.REMOVED, JobStatus.COMPLETED)

Survey = dict[JobId, queue.Sighting]

log = logging.getLogger(__name__)


class Follower:
    def __init__(self, schedd: Schedd, ledger: Ledger, commits: Commits) -> None:
        self._schedd, self._site, self._lane = schedd, schedd.site, schedd.site.events
        self._ledger, self._tables, self._commits = ledger, ledger.tables, commits
        self._touched: set[JobId] = set()  # Since the survey began.
        self._moves: dict[JobId, int] = {}  # At the last survey.
        self._survey_at = self._rested_at = 0.0
        self._hurried, self._surveyed = Pulse(), Pulse()
        self._failure: str | None = None
        self._has_surveyed = False  # Since this start.
        self.without_log: str | None = None  # Why.
        ledger.observers.append(self._touched.add)

    def hurry(self) -> None:
        """Something has been done, which only a survey would show if there is no log."""
        if self.without_log:
            self._survey_at = 0.0
            self._hurried.fire()

    async def begun(self) -> None:
        """Until a home has its first place in the log, a job's events could come before it."""
        await self._surveyed.until(lambda: self._tables.note("surveyed") or self._failure)
        if not self._tables.note("surveyed"):
            raise Unavailable(str(self._failure))

    async def caught_up(self, wait: float) -> None:
        """With what happened while the container was down."""
        await self._surveyed.until(lambda: self._has_surveyed or self._failure, wait)

    async def run(self) -> None:
        while True:
            try:
                await self._round()
                self._failure = None
            except (Unavailable, SiteRefusal) as fault:
                if not self._failure:
                    log.warning("cannot follow the schedd: %s", fault)
                self._failure, self._survey_at = fault.description, 0.0
                self._surveyed.fire()
                await asyncio.sleep(_RETRY_SECONDS)

    async def _round(self) -> None:
        await self._commits.settle()  # Or the events of their jobs would be passed over.
        path = await self._take_place()
        first = not self._tables.note("surveyed")
        survey = await self._survey() if time.monotonic() >= self._survey_at else None
        try:
            if not path:
                raise SiteRefusal("the schedd has no EVENT_LOG here")
            await self._read_log(path, wait=0 if survey is not None else 1)
            self.without_log = None
        except SiteRefusal as refusal:
            if self.without_log is None:
                log.warning("job events come from queries, and may have gaps: %s", refusal)
                self._tables.set_note("place", None)
                self._ledger.events.append_gap(f"job events are being inferred from queries: {refusal}")
            self.without_log = refusal.description
            self._survey_at = min(self._survey_at, time.monotonic() + self._site.settings.poll)
        if survey is not None:
            await self._reconcile(survey, silently=first)
            self._tables.set_note("surveyed", True)
            self._has_surveyed = True
            self._surveyed.fire()
        if self.without_log:
            await self._hurried.until(lambda: not self._survey_at, self._survey_at - time.monotonic())
            await asyncio.sleep(self._rested_at - time.monotonic())

    # The log

    async def take_first_place(self) -> None:
        """So that a `condor_submit` just after a home's first start is told of. The schedd is not asked."""
        if not self._tables.note("surveyed"):
            with contextlib.suppress(Unavailable, SiteRefusal):
                await self._take_place()

    @property
    def _expects_log(self) -> bool:
        """Until a job has been submitted, a wrong path looks like a log with no events yet."""
        return self._commits.has_queued or bool(self.without_log)

    async def _take_place(self) -> str | None:
        """Returns the log's path."""
        path = self._site.settings.event_log or (await self._schedd.configuration()).event_log
        if path and self._tables.note("place") is None:
            with contextlib.suppress(SiteRefusal):
                self._tables.set_note(
                    "place", await self._lane.call(event_log.end_of, path, self._expects_log)
                )
                self._survey_at = 0.0
        return path

    async def _read_log(self, path: str, wait: float) -> None:
        while True:
            place = event_log.Place(*self._tables.note("place") or ())
            reading = await self._lane.call(event_log.read, path, place, wait, self._expects_log)
            await self._make_way(
                (JobId(*one[:2]), one.time) for one in reading.entries if one.type == "Submit"
            )
            ads = await self._ads_for(reading.entries)
            if reading.lost:
                self._ledger.events.append_gap("a part of the schedd's event log was gone before it was read")
                self._survey_at = 0.0
            for entry in reading.entries:  # With no pause, so that the place commits with its events.
                self._take(entry, ads.get(JobId(entry.cluster, entry.proc)))
            self._tables.set_note("place", reading.place)
            if reading.at_end:
                return
            wait = 0

    async def _make_way(self, alive: Iterable[tuple[JobId, float]]) -> None:
        """A job that is submitted or queued after it has finished is another, with the same id."""
        ledger = self._ledger
        async for job_id, moment in sliced(alive):
            if not ledger.has_cluster(job_id.cluster) and self._tables.finished_before(job_id, moment - 1):
                ledger.make_way(job_id.cluster)
                await self._site.container.store.committed()

    async def _ads_for(self, entries: list[event_log.Entry]) -> dict[JobId, ClassAd]:
        ledger, commits = self._ledger, self._commits
        wanted: dict[JobId, str] = {}  # With each job's last type of event.
        for entry in entries:
            job_id = JobId(entry.cluster, entry.proc)
            if ledger.get(job_id):
                if entry.type not in ("Submit", "Terminated", "Aborted"):
                    wanted[job_id] = entry.type
            elif (entry.type == "Submit" or job_id in wanted or commits.open) and not ledger.knows(job_id):
                wanted[job_id] = entry.type
        if commits.open and wanted:  # Most are over at once, and then their jobs need no looking up.
            under_way = set(commits.open)
            await commits.closed.until(lambda: under_way.isdisjoint(commits.open), 1)
            wanted = {one: kind for one, kind in wanted.items() if kind != "Submit" or not ledger.knows(one)}
        ads = await self._schedd.queued(self._lane, wanted)
        deadline = time.monotonic() + _HOLD_SECONDS
        while time.monotonic() < deadline and (
            behind := [
                one
                for one, ad in ads.items()
                if wanted[one] == "Held" and ad.get("JobStatus") == JobStatus.RUNNING
            ]
        ):
            await asyncio.sleep(0.05)
            ads = {one: ad for one, ad in ads.items() if one not in behind} | await self._schedd.queued(
                self._lane, behind
            )
        ads |= await self._schedd.finished(
            self._lane, [one for one in wanted if one not in ads and not ledger.knows(one)]
        )
        # A commit tells of its jobs' submission itself. Their later events must wait for it.
        awaited = {ad.get_str(COMMIT) for one, ad in ads.items() if wanted[one] != "Submit"}
        await commits.closed.until(lambda: awaited.isdisjoint(commits.open))
        for job_id, ad in ads.items():
            if origin := self._tables.origins[job_id.cluster]:
                ad.update({USER: origin.user, "Spooled": origin.spooled})
        return ads

    def _take(self, entry: event_log.Entry, ad: ClassAd | None) -> None:
        job_id = JobId(entry.cluster, entry.proc)
        if job := self._ledger.get(job_id):
            if entry.type in ("Terminated", "Aborted"):
                self._ledger.expect_end(job, (entry.type, entry.details))
            else:
                self._ledger.tell(job, entry.type, entry.details, ad, entry.time)
        elif entry.type == "Submit" and not self._ledger.knows(job_id):
            # With no ad anywhere its owner is not known, so only administrators hear of it.
            ad = ad or ClassAd({"ClusterId": entry.cluster, "ProcId": entry.proc, USER: ""})
            if not self._is_for_a_commit(ad):
                self._ledger.introduce(job_id, ad, entry.time)

    def _is_for_a_commit(self, ad: ClassAd) -> bool:
        """One that is open will introduce the job, and one that was withdrawn never happened."""
        withdrawn = self._commits.is_ours(ad) and ad.get("JobStatus") == JobStatus.REMOVED
        return withdrawn or ad.get_str(COMMIT) in self._commits.open

    # Surveys

    async def _survey(self) -> Survey:
        began, moment = time.monotonic(), time.time()
        self._survey_at = began + SURVEY_SECONDS
        self._touched.clear()
        found = await self._lane.call(queue.survey, "true")
        self._rested_at = time.monotonic() + _REST_PER_SECOND * (time.monotonic() - began)
        survey = {JobId(one.cluster, one.proc): one for one in found}
        await self._make_way((job_id, moment) for job_id, one in survey.items() if one.status not in _ENDED)
        return survey

    async def _reconcile(self, survey: Survey, *, silently: bool) -> None:
        ledger, polling = self._ledger, bool(self.without_log)
        moved: dict[JobId, Stage | None] = {}
        missed = False
        async for job_id, (*_, status, executing, moves) in sliced(survey.items()):
            job, shown = ledger.get(job_id), stage_shown(status, executing or polling)
            explained = shown in (Stage.RUNNING, Stage.HELD) and not (job and job.stage is shown)
            missed |= bool(shown) and moves - self._moves.get(job_id, 0) > explained
            if job and status in _ENDED:
                if polling and not job.leaving:
                    moved[job_id] = None
            elif job and shown and (shown is not job.stage or (job.leaving and shown is not Stage.RUNNING)):
                moved[job_id] = shown
            elif not job and status not in _ENDED and not ledger.knows(job_id):
                moved[job_id] = shown or Stage.IDLE
        moved |= {job.id: None for job in ledger.jobs() if job.id not in survey and not job.leaving}
        ads = await self._schedd.queued(self._lane, [one for one, shown in moved.items() if shown])
        unseen = await self._came_and_went(survey) if polling else {}
        moved = {one: shown for one, shown in moved.items() if one not in self._touched}
        self._moves = {job_id: one.moves for job_id, one in survey.items() if one.moves}
        if polling and missed and not silently:
            ledger.events.append_gap("jobs were held or evicted between two queries of the schedd")
        async for job_id, shown in sliced(moved.items()):
            if job_id not in self._touched:
                self._catch_up(job_id, shown, ads.get(job_id), silently=silently)
        for job_id, ad in unseen.items():
            if not ledger.knows(job_id) and not self._is_for_a_commit(ad):
                ledger.expect_end(ledger.introduce(job_id, ad, time.time()), None)
        await self._tidy(survey)

    def _catch_up(self, job_id: JobId, shown: Stage | None, ad: ClassAd | None, *, silently: bool) -> None:
        ledger, job = self._ledger, self._ledger.get(job_id)
        if shown is None:
            if job:
                ledger.expect_end(job, None)
            return
        if ad is None or stage_shown(ad.get_int("JobStatus"), True) not in (
            shown,
            None if job else Stage.RUNNING,
        ):
            return  # It has moved on since.
        if shown is Stage.HELD and ad.get_int("HoldReasonCode") == _WAITING_FOR_FILES:
            shown = Stage.IDLE
        if job is None and not self._is_for_a_commit(ad):
            job = ledger.introduce(job_id, ad, ad.get_int("QDate"), silently=shown if silently else None)
        if job and job.leaving:
            ledger.expect_no_end(job)
        if job and job.stage is not shown:
            ledger.tell(job, *inferred(job.stage, shown, ad), ad, time.time())

    async def _came_and_went(self, survey: Survey) -> dict[JobId, ClassAd]:
        newest = self._tables.note("newest in history")
        try:
            rows = await self._lane.call(
                queue.history, "true", ("ProcId",), 1 if newest is None else _MOST_UNSEEN, newest or None
            )
        except Unavailable:
            return {}
        ids = [JobId(row.cluster, row.proc) for row in rows or ()]
        unknown = [one for one in ids if newest is not None and not self._ledger.knows(one)]
        ads = await self._schedd.finished(self._lane, unknown)
        self._tables.set_note("newest in history", str(ids[0]) if ids else newest or "")
        return ads

    async def _tidy(self, survey: Survey) -> None:
        lingering = self._ledger.lingering
        gone = [one for one in lingering if one not in survey and one not in self._touched]
        for job_id in gone:
            del lingering[job_id]
        if gone:
            self._tables.stop_lingering(gone)
        if time.time() - (self._tables.note("pruned") or 0) > 1.05 * FOREIGN_JOB_SECONDS:
            self._tables.drop_old_foreign_jobs()
