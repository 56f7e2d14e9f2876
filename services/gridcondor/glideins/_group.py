"""One group of glide-ins: it queues their jobs in its owner's name, and follows them until they have gone."""

import asyncio
import contextlib
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from gridcondor.classad import ClassAd, unparse
from gridcondor.common.advertising import all_ads
from gridcondor.common.ownership import user_named
from gridcondor.common.queueing import caller_for
from gridcondor.glideins import _supply as supply
from gridcondor.glideins._demand import Demand
from gridcondor.glideins._jobs import submission
from gridcondor.glideins._record import Glidein, Record
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import CONDOR, Ad, AdFormat, job_id_of
from gridcondor.messages.glideins import AD_TYPE
from gridcondor.messages.matchmaking import QueryAds
from gridcontainer.hosting import Lifetime, Port, Pulse, Service, service_data, split_handle
from gridcontainer.messages.ogsi import NoReferencesAvailable
from gridcontainer.security import Caller
from gridcontainer.soap import Fault, Unavailable

if TYPE_CHECKING:
    from gridcondor.glideins._factory import GlideinFactory

_SPACING_SECONDS = 0.5  # Between rounds. It also lets the pool's own slots take a new job first.
_RETRY_SECONDS = 5
_LEAVING_SECONDS = 30
_EXPLAINED_SECONDS = 3600  # A group that has failed stays this long, to say why.
_ATTRIBUTES = (
    *("ClusterId", "ProcId", "JobStatus", "HoldReason", "HoldReasonCode", "NumJobStarts"),
    "GridJobReason",
)


class Glideins(Service):
    interface = CONDOR["Glideins"]

    def __init__(self, factory: "GlideinFactory", instance_id: str, record: Record) -> None:
        super().__init__(factory.container, f"Glideins/{instance_id}", factory)
        self.id, self.record, self._factory, self._passes = instance_id, record, factory, factory.passes
        self.ad = ClassAd()
        self._demand, self._stopping, self._left = Demand(record.terms), False, Pulse()
        self._work: asyncio.Task[None] | None = None
        self._delay = ""  # Why one has not started, in the other system's words.
        self._describe()

    @property
    def _scheduler(self) -> Port:
        name, container = self.record.terms.scheduler or "Scheduler", self.container
        caller = caller_for(container, self.record.owner, self.record.identity)
        container_id, path = split_handle(name if "://" in name else container.handle(name))
        if container_id == container.id:
            return container.port_as(caller, path)
        return container.peers.port(container_id, path, caller)

    @property
    def _follows_demand(self) -> bool:
        record = self.record
        return record.terms.automatic and record.failures < supply.MOST_FAILURES and not self._stopping

    def _describe(self) -> None:
        record, terms = self.record, self.record.terms
        joined = sum(one.joined for one in record.glideins.values())
        ad = ClassAd({"MyType": AD_TYPE, "Name": self.path, "MyAddress": self._factory.handle})
        ad.update(
            User=user_named(record.owner),
            GridResource=terms.grid_resource,
            Automatic=terms.automatic,
            MaxGlideins=terms.count,
            ForEveryone=terms.for_everyone,
            Cpus=terms.cpus,
            PoolURL=self.container.process.named_url,
            SubmittedGlideins=record.submitted,
            WaitingGlideins=len(record.glideins) - joined,
            JoinedGlideins=joined,
            MoreToCome=self._follows_demand or joined < len(record.glideins),
            JobIds=" ".join(one.job_id for one in record.glideins.values() if one.job_id),
            **({"Collector": terms.collector} if terms.collector else {}),
            **({"Warnings": "\n".join(record.warnings)} if record.warnings else {}),
            **({"WaitReason": self._delay} if self._delay and joined < len(record.glideins) else {}),
            **({"Problem": record.problem} if record.problem else {}),
        )
        if ad != self.ad:
            self.ad = ad
            self._factory.advertiser.changed()

    def save(self) -> None:
        self.container.store.write(
            "INSERT OR REPLACE INTO glideins VALUES (?, ?)", (self.id, self.record.text())
        )
        self._describe()
        self.changed()

    @service_data
    def group_ad(self, caller: Caller) -> Ad:
        return Ad.typed(self.ad)

    # Coming and going

    def add(self, count: int) -> None:
        for _ in range(count):
            pass_id, papers = self._passes.issue(self.record.terms, self.record.owner, self.path)
            self.record.glideins[papers.name] = Glidein(pass_id, papers.text())
        self.save()

    async def submit_added(self) -> None:
        """If it is refused they are dropped. If there is no answer, the same request is made again later."""
        record = self.record
        if not (papers := {name: one.papers for name, one in record.glideins.items() if one.papers}):
            return
        await self.container.store.committed()
        try:
            submitted = await self._scheduler.call(submission(record.terms, self.path, papers))
        except Unavailable:
            raise
        except Fault as refusal:
            for name in papers:
                self._drop(name)
            self._fail(refusal.description)
            raise
        for name, job_id in zip(papers, submitted.job_ids, strict=True):
            record.glideins[name].job_id, record.glideins[name].papers = job_id, None
        record.submitted += len(papers)
        self.save()

    def note_arrivals(self) -> None:
        for one in self.record.glideins.values():
            if not one.joined and self._passes.container_of(one.pass_id):
                one.joined, self.record.failures, self.record.problem = True, 0, ""
                self._passes.begin_lifetime(one.pass_id, self.record.terms.lifetime)
                self.save()

    def _drop(self, name: str) -> None:
        self._passes.withdraw(self.record.glideins.pop(name).pass_id)
        self.save()
        self._left.fire()

    def _fail(self, problem: str) -> None:
        """Those that were sent together mostly fail together, and count once."""
        record, now = self.record, time.time()
        if now >= record.failed_at + supply.pause_after(record.failures):
            record.failures, record.failed_at = record.failures + 1, now
        record.problem = problem[:1000]
        self.save()

    async def _remove(self, glideins: list[Glidein], reason: str) -> None:
        if ids := tuple(one.job_id for one in glideins if one.job_id):
            await self._scheduler.call(messages.RemoveJobs(ids, reason=reason))
            for one in glideins:
                one.is_withdrawn = True
            self.save()

    # Following

    def begin(self) -> None:
        self._work = self.container.spawn(self._follow())

    async def _follow(self) -> None:
        while self.record.glideins or self._follows_demand:
            try:
                after = await self._review_jobs()
                patience = await self._follow_demand() if self._follows_demand else None
                if self.ad.get_int("WaitingGlideins"):  # Neither an arrival nor a reason to wait is an event.
                    patience = min(patience or _RETRY_SECONDS, _RETRY_SECONDS)
                if self.record.glideins or self._follows_demand:
                    ids = () if self._follows_demand else self._job_ids()
                    await self._scheduler.call(messages.GetEvents(after, patience or 60, ids, 1, brief=True))
                    await asyncio.sleep(_SPACING_SECONDS)
            except NoReferencesAvailable as absence:
                self.record.problem = f"its scheduler has gone: {absence}"
                self._abandon()
            except Fault:
                await asyncio.sleep(_RETRY_SECONDS)
        if self.record.problem and not self._stopping:
            ends = min(time.time() + _EXPLAINED_SECONDS, self.lifetime.before)
            self.container.grant(self, Lifetime(ends, ends))
        else:
            self._factory.unlist(self)

    def _job_ids(self) -> tuple[str, ...]:
        return tuple(one.job_id for one in self.record.glideins.values() if one.job_id)

    async def _review_jobs(self) -> int:
        """Returns the event after which there is news."""
        await self.submit_added()
        self.note_arrivals()
        ids = self._job_ids()
        query = messages.QueryJobs(ids, None if ids else "false", _ATTRIBUTES, AdFormat.JSON, len(ids) or 1)
        page = await self._scheduler.call(query)
        queued = {job_id_of(job): job for job in page.parsed()}
        for name, one in list(self.record.glideins.items()):
            if (job := queued.get(one.job_id or "")) is None:
                if not (one.joined or one.is_withdrawn):
                    self._fail(await self._last_words(one))
                self._drop(name)
            elif why := supply.reason_to_remove(
                job, joined=one.joined, expired=self._passes.is_expired(one.pass_id)
            ):
                if not one.joined:
                    self._fail(f"job {one.job_id}: {why}")
                await self._remove([one], why)
        self._delay = next(filter(None, (job.get_str("GridJobReason") for job in queued.values())), "")[:1000]
        self._describe()
        if self._stopping:
            await self._remove(
                [one for one in self.record.glideins.values() if not one.is_withdrawn],
                "its group was stopped",
            )
        return page.sequence or 0

    async def _last_words(self, glidein: Glidein) -> str:
        said = ""
        with contextlib.suppress(Fault):
            chunk = await self._scheduler.call(
                messages.ReadJobFile(glidein.job_id or "", "glidein.out", 0, 65_536)
            )
            said = chunk.data.decode(errors="replace").strip().rpartition("\n")[2]
        return f"job {glidein.job_id} ended without joining" + (f": {said}" if said else "")

    async def _follow_demand(self) -> float | None:
        """Returns the seconds after which to look again, if that is before the next event."""
        record, terms = self.record, self.record.terms
        ours = QueryAds(
            "Machine", f"PartitionableSlot && {AD_TYPE} =?= {unparse(self.path)}", format=AdFormat.JSON
        )
        try:
            slots = await all_ads(
                self.container.port(self.container.handle(terms.collector or "Collector")), ours
            )
        except NoReferencesAvailable:
            record.failures, record.problem = supply.MOST_FAILURES, "its collector has gone"
            self.save()
            return None
        if slots:
            self._demand.learn(slots[0])
        demand = await self._demand.cpus(self._scheduler)
        staying = {name: one for name, one in record.glideins.items() if not one.is_withdrawn}
        waiting = [one for one in staying.values() if not one.joined]
        joined = [name for name, one in staying.items() if one.joined]
        stock = supply.Stock(len(waiting), len(joined), supply.free_cpus(slots, joined, terms.cpus))
        change = supply.change_wanted(demand, stock, cpus=terms.cpus, cap=terms.count)
        if change < 0:
            await self._remove(waiting[change:], "no job is waiting for this glide-in any more")
        elif change and (pause := record.failed_at + supply.pause_after(record.failures) - time.time()) > 0:
            return pause
        elif change and not self._stopping:
            self.add(change)
            await self.submit_added()
        return None

    def _abandon(self) -> None:
        self.record.terms = replace(self.record.terms, automatic=False)
        for name in list(self.record.glideins):
            self._drop(name)
        self.save()

    async def destroy(self) -> None:
        """The glide-ins keep their passes for a little, to hand back the jobs that they are running."""
        if not self._stopping:
            self._stopping = True
            self._factory.doom(self)
            self._describe()
            if self._work and self._work.cancel():
                await asyncio.wait([self._work])
            self.begin()
        await self._left.until(lambda: not self.record.glideins, _LEAVING_SECONDS)
        if self._work:
            self._work.cancel()
        self._abandon()
        self._factory.unlist(self)
