"""Holding, releasing, removing and the like. The schedd sees a super user, so ownership is checked here."""

from collections.abc import Callable

from gridcondor.bindings import queue
from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.engines import Order, Verb
from gridcondor.engines.htcondor._constraints import both, naming, pushed_down, selecting
from gridcondor.engines.htcondor._ledger import Ledger
from gridcondor.engines.htcondor._naming import Naming
from gridcondor.engines.htcondor._schedd import Schedd
from gridcondor.engines.htcondor._story import Stage
from gridcondor.engines.htcondor._translation import is_reserved, spelled
from gridcondor.messages.common import InvalidJob, JobStatus, NotSupported
from gridcondor.messages.gram import NOT_STAGED, STAGING
from gridcondor.messages.scheduler import Acted, Refusal
from gridcondor.site import SiteRefusal
from gridcontainer.hosting import sliced
from gridcontainer.security import Caller
from gridcontainer.soap import NotAuthorized

SPOOLED_PATHS = "editing the paths of a spooled job"
_EVENT_SECONDS = 3
_SHADOW_SECONDS = 15
_UNFINISHED = {JobStatus.IDLE, JobStatus.RUNNING, JobStatus.HELD}
_APPLIES_TO = {
    Verb.HOLD: {JobStatus.IDLE, JobStatus.RUNNING},
    Verb.RELEASE: {JobStatus.HELD},
    Verb.REMOVE: {*_UNFINISHED, JobStatus.COMPLETED},  # Its submitter may have had it left in the queue.
    Verb.VACATE: {JobStatus.RUNNING},
    Verb.EDIT: _UNFINISHED,
}


class Steering:
    def __init__(self, schedd: Schedd, ledger: Ledger, changed: Callable[[], None]) -> None:
        self._schedd, self._calls, self._ledger, self._changed = schedd, schedd.site.calls, ledger, changed

    async def act(self, order: Order, caller: Caller) -> Acted:
        names = Naming(self._ledger.tables, order.job_ids)
        selection, present = names.selection, await self._own_jobs(names, order, caller)
        matching = set(present)
        if order.constraint and not selection.everything:
            constraint = both(selecting(selection), pushed_down(order.constraint, names.final))
            matching &= {JobId(*found[:2]) for found in await self._calls.call(queue.survey, constraint)}
        refused = {one: self._objection(order.verb, one, present[one]) for one in sorted(matching)}
        chosen = [one for one, objection in refused.items() if not objection]
        if chosen:
            try:
                refused |= await (
                    self._edit(chosen, order) if order.changes else self._carry_out(chosen, order)
                )
            finally:
                self._changed()
        done = [one for one in chosen if not refused[one]]
        await self._await_events(done, order.verb)
        clusters = {one.cluster for one in present}
        reasons = {str(one): self._absence(one) for one in selection.jobs if one not in present}
        reasons |= {str(one): self._absence(JobId(one, 0)) for one in selection.clusters - clusters}

        def named(job_id: JobId) -> str:
            return str(job_id if job_id in selection.jobs else job_id.cluster)

        reasons |= {named(one): why for one, why in reversed(refused.items()) if why}
        for job_id in done:
            reasons.pop(named(job_id), None)
        await self._ledger.events.settled()
        refusals = (
            ()
            if selection.everything
            else tuple(Refusal(names.shown(one), why) for one, why in reasons.items())
        )
        return Acted(tuple(names.shown(str(one)) for one in done), refusals)

    async def _own_jobs(self, names: Naming, order: Order, caller: Caller) -> dict[JobId, JobStatus]:
        """To name another's job is a mistake, where to match one is not."""
        everything, owners, jobs = names.selection.everything, await self._schedd.owners(), {}
        constraint = pushed_down(order.constraint, names.final) if everything else selecting(names.selection)
        async for cluster, proc, schedd_user, status, *_ in sliced(
            await self._calls.call(queue.survey, constraint)
        ):
            job_id, user = JobId(cluster, proc), self._schedd.user_of(owners, cluster, schedd_user)
            if not everything:
                caller.require_owner(user, f"job {names.shown(str(job_id))}")
            if caller.owns(user) and job_id not in self._ledger.lingering:
                jobs[job_id] = JobStatus(status)
        return jobs

    def _objection(self, verb: Verb, job_id: JobId, status: JobStatus) -> str:
        if (
            verb is Verb.RELEASE
            and self._ledger.get(job_id)
            and self._ledger.tables.ads[job_id].get_bool(STAGING)
        ):
            return NOT_STAGED
        collecting = status is JobStatus.COMPLETED and self._ledger.get(job_id)
        return "" if status in _APPLIES_TO[verb] and not collecting else f"the job is {status.name.lower()}"

    def _absence(self, job_id: JobId) -> str:
        return "the job has left the queue" if self._ledger.knows(job_id) else "there is no such job"

    async def _carry_out(self, job_ids: list[JobId], order: Order) -> dict[JobId, str]:
        if order.verb is Verb.RELEASE:  # One released while its shadow lives can stay idle for long.
            await self._until_none(job_ids, (Stage.RUNNING, Stage.IDLE), _SHADOW_SECONDS)
        totals = await self._calls.call(
            queue.act, order.verb.name.title(), list(map(str, job_ids)), order.reason
        )
        if totals.get("TotalSuccess") == len(job_ids):
            return {}
        why = (
            "HTCondor denied permission"
            if totals.get("TotalPermissionDenied")
            else "the job changed meanwhile"
        )
        if not totals.get("TotalSuccess"):
            return dict.fromkeys(job_ids, why)
        found = await self._calls.call(queue.survey, naming(job_ids))
        unmoved = () if order.verb is Verb.VACATE else _APPLIES_TO[order.verb]
        return {JobId(cluster, proc): why for cluster, proc, _, status, *_ in found if status in unmoved}

    async def _edit(self, job_ids: list[JobId], order: Order) -> dict[JobId, str]:
        changes, ledger = order.changes or ClassAd(), self._ledger
        guarded = await self._calls.call(queue.guarded_attributes)
        for name in changes:
            if is_reserved(name):
                raise InvalidJob(f"{name} is set by the scheduler, and cannot be edited")
            if name.lower() in guarded:
                raise NotAuthorized(f"this pool does not let {name} be edited")
        moves = any(name in changes for name in (*queue.MOVED, "ShouldTransferFiles"))
        await ledger.changed.until(lambda: all(map(ledger.knows, job_ids)), _EVENT_SECONDS)
        async for job_id in sliced(filter(ledger.knows, job_ids)):
            if moves and ledger.tables.ads[job_id].get_bool("Spooled"):
                raise NotSupported(
                    f"HTCondor has job {job_id}'s files already, which rules out {SPOOLED_PATHS}"
                )
            if order.check:
                order.check(ledger.tables.ads[job_id])
        try:
            await self._calls.call(
                queue.edit, naming(job_ids), {name: spelled(name, value) for name, value in changes.items()}
            )
        except SiteRefusal as refusal:
            raise InvalidJob(refusal.description) from None
        async for job_id in sliced(job_ids):
            if job := ledger.get(job_id):
                ledger.tell_edit(job, changes)
        return {}

    async def _await_events(self, job_ids: list[JobId], verb: Verb) -> None:
        """Those that follow at once are in the log when the answer leaves, as with the embedded engine."""
        before = {
            Verb.HOLD: (Stage.IDLE, Stage.RUNNING),
            Verb.RELEASE: (Stage.HELD,),
            Verb.REMOVE: (Stage.IDLE, Stage.HELD),
        }
        await self._until_none(job_ids, before.get(verb, ()), _EVENT_SECONDS)

    async def _until_none(self, job_ids: list[JobId], stages: tuple[Stage, ...], seconds: float) -> None:
        waiting = list(job_ids)

        def none_left() -> bool:
            while waiting and not ((job := self._ledger.get(waiting[-1])) and job.stage in stages):
                waiting.pop()
            return not waiting

        await self._ledger.changed.until(none_left, seconds)
