"""Clients' queries, pushed down to the schedd. For speed, its ads stay text all the way."""

import bisect
import itertools
import json
import os
from collections.abc import Callable

from gridcondor.bindings import queue
from gridcondor.classad import is_attribute_name, to_json_object
from gridcondor.common.job_ids import JobId, Selection
from gridcondor.common.ownership import PRIVATE, USER, user_named
from gridcondor.common.pages import numbers_in_cursor, page_limit, page_of_texts, parse_constraint
from gridcondor.engines.htcondor._constraints import after, both, may_see_environments, pushed_down, selecting
from gridcondor.engines.htcondor._ledger import Ledger, shadow_handle
from gridcondor.engines.htcondor._naming import Naming
from gridcondor.engines.htcondor._schedd import Schedd
from gridcondor.engines.htcondor._watchlist import Watchlists
from gridcondor.messages.common import AdPage, JobStatus
from gridcondor.messages.scheduler import QueryHistory, QueryJobs
from gridcondor.site import Answers
from gridcontainer.hosting import sliced
from gridcontainer.security import Caller
from gridcontainer.soap import LimitExceeded

MAX_HISTORY = 100_000  # How far back the pages of one query may reach.
MAX_NAMES = 2000
_MOST_REMEMBERED = 10_000  # Where the site keeps no history.
_ENDING_SECONDS = 10
_JOBS_FOR_A_WORKER = 2500
_PROCESSORS = os.cpu_count() or 1
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Queries:
    def __init__(self, schedd: Schedd, ledger: Ledger, hurry: Callable[[], None]) -> None:
        self._schedd, self._ledger, self._hurry = schedd, ledger, hurry
        self.answers = Answers(schedd.site)
        self._watchlists = Watchlists(self.answers, ledger.size_of)

    async def queued(self, request: QueryJobs, caller: Caller, *, again: bool = False) -> AdPage:
        naming, given, projection = self._read(request)
        constraint = both(selecting(naming.selection), given)
        start = JobId(*numbers_in_cursor(request.cursor, 2) or (0, 0))
        sequence = await self._ledger.events.settled()
        expected = set() if again or request.constraint or request.cursor else self._told_of(naming.selection)
        rows, more = await self._watchlists.rows(naming.selection, given, projection), False
        if rows is None:
            rows, more = await self._rows(naming.selection, constraint, projection, bool(request.cursor))
        if more and start >= rows[-1][:2]:
            rows, more = await self._rows(naming.selection, both(after(start), constraint), projection, True)
        elif not more and expected and (gone := expected.difference([row[:2] for row in rows])):
            # Whoever finds that a job has left the queue expects its last event to be in the log.
            self._hurry()
            await self._ledger.changed.until(lambda: not any(map(self._ledger.get, gone)), _ENDING_SECONDS)
            if request.job_ids:
                return await self.queued(request, caller, again=True)
        rows = rows[bisect.bisect(rows, (*start, "\U0010ffff")) :]
        show, lingering = await self._presenter(request, naming, caller), self._ledger.lingering
        shown = ((f"{row[0]}.{row[1]}", None if row[:2] in lingering else show(row)) for row in rows)
        return await page_of_texts(request, shown, sequence, more=more)

    async def _rows(
        self, selection: Selection, constraint: str, projection: tuple[str, ...], stale_too: bool
    ) -> tuple[list[queue.Row], bool]:
        """Turning ads into text takes as long as getting them, so a long answer is shared out."""
        sizes = (
            self._ledger.counts.values()
            if selection.everything
            else map(self._ledger.size_of, selection.clusters)
        )
        ways = min(sum(sizes) // _JOBS_FOR_A_WORKER, self._schedd.site.settings.workers, _PROCESSORS)
        shares = [f"(ClusterId + ProcId) % {ways} == {way}" for way in range(ways)] if ways > 1 else ["true"]
        parts = [(both(share, constraint), projection) for share in shares]
        answers = await self.answers.ask_together(queue.query, parts, stale_too=stale_too)
        rows = sorted(itertools.chain.from_iterable(rows for rows, _ in answers))
        ends = [some[-1] for some, more in answers if more and some]
        return rows[: bisect.bisect(rows, min(ends))] if ends else rows, bool(ends)

    async def status_of(self, job_id: JobId) -> int | None:
        rows = await self._watchlists.rows(Selection([str(job_id)]), "true", ("JobStatus",))
        if rows is None:
            rows, _ = await self.answers.ask(queue.query, selecting(Selection([str(job_id)])), ("JobStatus",))
        return rows[0].status if rows else None

    def _told_of(self, selection: Selection) -> set[JobId]:
        clusters = [None] if selection.everything else selection.clusters
        members = {job.id for cluster in clusters for job in self._ledger.jobs(cluster)}
        return members | {one for one in selection.jobs if self._ledger.get(one)}

    async def history(self, request: QueryHistory, caller: Caller) -> AdPage:
        """A cursor is how many jobs came before, and the last of them. Newer ones may have pushed it back."""
        naming, given, projection = self._read(request)
        constraint = both(selecting(naming.selection), given)
        passed, *last = numbers_in_cursor(request.cursor, 3) or (0,)
        sequence, limit = await self._ledger.events.settled(), page_limit(request.limit)
        selection = naming.selection
        # Jobs whose outputs we have are finished, though the schedd takes a while to drop them.
        ours = await self._remembered(
            [one for one in reversed(self._ledger.lingering) if one in selection], request, naming
        )
        possible = MAX_HISTORY if selection.everything or selection.clusters else len(selection.jobs)
        # A power of two, so that the next pages mostly share this answer.
        most = min(1 << (passed + limit).bit_length(), possible)
        while True:
            found = await self.answers.ask(queue.history, constraint, projection, most, stale_too=bool(last))
            if found is None:
                found, ours = (
                    [],
                    await self._remembered(
                        self._ledger.tables.finished(selection, _MOST_REMEMBERED), request, naming
                    ),
                )
            rows = [*ours.values(), *(row for row in found if row[:2] not in ours)]
            start = next((n for n, row in enumerate(rows, 1) if list(row[:2]) == last), None) if last else 0
            more = len(found) == most < possible
            if not more or (start is not None and start < len(rows)):
                break
            most = min(2 * most, possible)
        if start is None or (start == len(rows) and len(found) == MAX_HISTORY):
            if len(found) == MAX_HISTORY:
                raise LimitExceeded(
                    f"the pages are past the limit of {MAX_HISTORY:,} jobs; narrow the constraint"
                )
            start = len(rows)  # HTCondor has dropped that part of its history meanwhile.
        show = await self._presenter(request, naming, caller)
        shown = ((f"{n}.{row[0]}.{row[1]}", show(row)) for n, row in enumerate(rows[start:], start + 1))
        return await page_of_texts(request, shown, sequence, more=more or len(found) == MAX_HISTORY)

    async def _remembered(
        self, job_ids: list[JobId], request: QueryHistory, naming: Naming
    ) -> dict[tuple[int, int], queue.Row]:
        constraint, rows = parse_constraint(request.constraint), {}
        async for job_id in sliced(job_ids):
            ad = self._ledger.tables.ads[job_id].copy()
            ad["ClusterId"] = naming.provisional.get(job_id.cluster, job_id.cluster)
            if not constraint or constraint.is_true(ad):
                text = _encode(to_json_object(ad, request.projections or None))
                user = "" if self._ledger.tables.origins[job_id.cluster] else ad.get_str("User")
                rows[job_id.cluster, job_id.proc] = queue.Row(*job_id, user, JobStatus.COMPLETED, 0, text)
        return rows

    def _read(self, request: QueryJobs | QueryHistory) -> tuple[Naming, str, tuple[str, ...]]:
        if len(request.projections) > MAX_NAMES:
            raise LimitExceeded(f"the projection is past the limit of {MAX_NAMES:,} names")
        naming = Naming(self._ledger.tables, request.job_ids)
        constraint = pushed_down(parse_constraint(request.constraint), naming.final)
        names = sorted(set(filter(is_attribute_name, request.projections)))
        return naming, constraint, tuple(names or ([USER] if request.projections else []))

    async def _presenter(
        self, request: QueryJobs | QueryHistory, naming: Naming, caller: Caller
    ) -> Callable[[queue.Row], str | None]:
        owners, container = await self._schedd.owners(), self._schedd.site.container
        asked = {name.lower() for name in request.projections}
        wants_user, wants_shadow, wants_cluster = (
            not asked or name.lower() in asked for name in (USER, "ShadowHandle", "ClusterId")
        )
        only_own, own_name = isinstance(request, QueryJobs) and request.own, user_named(caller.name)
        # A stranger's constraint could otherwise ask about what it may not see.
        prying = may_see_environments(parse_constraint(request.constraint))
        hides = not asked or not asked.isdisjoint(PRIVATE)
        users: dict[int, tuple[str, bool]] = {}

        def show(row: queue.Row) -> str | None:
            if row.cluster not in users:
                user = self._schedd.user_of(owners, row.cluster, row.user)
                users[row.cluster] = user, caller.owns(user)
            user, owned = users[row.cluster]
            if (prying and not owned) or (only_own and user != own_name and not caller.speaks_for(user)):
                return None
            ours: dict[str, object] = {USER: user} if wants_user else {}
            if wants_shadow and JobStatus(row.status) is JobStatus.RUNNING:
                ours["ShadowHandle"] = shadow_handle(container, JobId(row.cluster, row.proc), row.attempt)
            if wants_cluster and row.cluster in naming.provisional:
                ours["ClusterId"] = naming.provisional[row.cluster]
            if (hides and not owned) or "ClusterId" in ours:
                dropped = {*map(str.lower, ours), *(() if owned else PRIVATE)}
                return _encode(
                    {
                        name: value
                        for name, value in json.loads(row.text).items()
                        if name.lower() not in dropped
                    }
                    | ours
                )
            if not ours or row.text == "{}":
                return _encode(ours) if ours else row.text
            return f"{row.text[:-1]},{_encode(ours)[1:]}"  # Of two values with one name, the last counts.

        return show
