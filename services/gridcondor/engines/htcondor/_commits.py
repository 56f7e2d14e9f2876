"""Committing in two places: the schedd's queue, and our store.

The intent is stored first, and every job carries the commit's id. So whatever cuts a commit short, the schedd
can be asked what it has. If that is all the jobs, they are adopted; if it is some, those are removed. Until
then they cannot have run: a spooled cluster is held until its files are in, and the clusters of a
transaction that has several are held until the last is.
"""

import asyncio
import contextlib
import json
import logging
import shutil
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from gridcondor.bindings import can_confine, queue, submit
from gridcondor.classad import ClassAd
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.common.job_ids import JobId
from gridcondor.common.ownership import USER, user_named
from gridcondor.common.renumbering import PROVISIONAL, RENUMBER, renumber
from gridcondor.engines import Listener, Promise, StagedCluster
from gridcondor.engines.htcondor._constraints import after, both
from gridcondor.engines.htcondor._ledger import Ledger
from gridcondor.engines.htcondor._sandboxes import lay_out
from gridcondor.engines.htcondor._schedd import Schedd, readable
from gridcondor.engines.htcondor._stand_in import STAND_IN
from gridcondor.engines.htcondor._tables import Origin
from gridcondor.engines.htcondor._translation import (
    COMMIT,
    HOLD,
    SUBMITTED_ON_HOLD,
    SUBMITTER,
    ignored_in,
    refuse_credentials,
    spelled,
    translated,
)
from gridcondor.messages.common import InvalidJob, JobStatus, NotSupported
from gridcondor.site import SiteRefusal
from gridcondor.spool import Spool
from gridcontainer.hosting import Pulse
from gridcontainer.soap import Fault, Unavailable

UNCONFINED_SPOOLING = "spooled jobs of other users"
_SPOOLING_SECONDS = 20  # For the schedd to notice that files have arrived.
_RETRY_SECONDS = 1

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Commit:
    id: str
    promise: Promise
    owner: str | None
    clusters: list[tuple[int, int, bool]]  # Each one's provisional id, its size, and whether it is spooled.
    under_way: bool = False  # And so not in doubt.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def constraint(self) -> str:
        return f'{COMMIT} == "{self.id}"'


class Commits:
    def __init__(self, schedd: Schedd, ledger: Ledger) -> None:
        self._schedd, self._site, self._container = schedd, schedd.site, schedd.site.container
        self._ledger, self._tables = ledger, ledger.tables
        self._folder = self._container.home.path / "htcondor-inputs"
        self.open: dict[str, _Commit] = {}
        self.closed = Pulse()
        self.has_queued = False  # Since this start.

    def load(self, listener: Listener) -> None:
        self._listener = listener
        for commit_id, text in self._tables.commits():
            promise, owner, clusters = json.loads(text)
            self.open[commit_id] = _Commit(commit_id, Promise(*promise), owner, list(map(tuple, clusters)))
        shutil.rmtree(self._folder, ignore_errors=True)

    def is_ours(self, ad: ClassAd) -> bool:
        return ad.get_str(COMMIT).startswith(self._container.id)

    @property
    def lacks_confinement(self) -> bool:
        return self._site.settings.confine and not can_confine()

    async def make(self, clusters: Sequence[StagedCluster], promise: Promise) -> list[str]:
        """Returns the site's warnings."""
        sizes = [(cluster.id, len(cluster.jobs), cluster.spooled) for cluster in clusters]
        owner = (await self._schedd.owners()).owner_for(promise.owner)
        commit = _Commit(f"{self._container.id}-{uuid.uuid4().hex}", promise, owner, sizes, under_way=True)
        if owner and self.lacks_confinement and any(cluster.spooled for cluster in clusters):
            raise NotSupported(
                f"{UNCONFINED_SPOOLING} need a kernel with Landlock, or htcondor.confine = false"
            )
        folder = str(self._folder / commit.id)
        try:
            wanted = await asyncio.to_thread(self._translate, commit, clusters, owner, folder)
            self.open[commit.id] = commit
            self._tables.add_commit(commit.id, json.dumps([promise, owner, sizes]))
            await self._container.store.committed()
            return await self._submit(commit, clusters, wanted, folder)
        except OSError as error:
            raise Fault(f"cannot lay out the jobs' inputs: {error.strerror}") from None
        finally:
            commit.under_way = False
            self.closed.fire()
            if any(cluster.spooled for cluster in clusters):
                await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    def _translate(
        self, commit: _Commit, clusters: Sequence[StagedCluster], owner: str | None, folder: str
    ) -> list[submit.Cluster]:
        content = self._container.shared(Spool).of(user := user_named(commit.promise.owner))
        wanted: list[submit.Cluster] = []
        for cluster in clusters:
            refuse_credentials(cluster)
            ours = ClassAd({COMMIT: commit.id, PROVISIONAL: cluster.id, SUBMITTER: user})
            if owner:
                ours["Owner"] = owner
            if HOSTED_BY in cluster.jobs[0]:
                ours.update(STAND_IN)
            sandboxes, has_inputs = (
                lay_out(cluster, content, f"{folder}/{len(wanted)}") if cluster.spooled else ([], False)
            )
            gated = len(clusters) > 1 or (cluster.spooled and not has_inputs)
            wanted.append(translated(cluster, ours, sandboxes, gated=gated)._replace(has_inputs=has_inputs))
        return wanted

    async def _submit(
        self, commit: _Commit, clusters: Sequence[StagedCluster], wanted: list[submit.Cluster], folder: str
    ) -> list[str]:
        confined_to = folder if self._site.settings.confine and can_confine() else None
        queued: dict[int, StagedCluster] = {}
        warnings = list(dict.fromkeys(warning for cluster in clusters for warning in ignored_in(cluster)))
        try:
            for cluster, translation in zip(clusters, wanted, strict=True):
                lane = self._site.transfers if cluster.spooled else self._site.calls
                final, said = await lane.call(submit.submit, translation, confined_to)
                queued[final], warnings = cluster, warnings + said
        except (SiteRefusal, Unavailable) as fault:
            if await self._decide(commit):
                return warnings
            raise (InvalidJob(fault.description) if isinstance(fault, SiteRefusal) else fault) from None
        if len(clusters) > 1 or any(cluster.spooled for cluster in clusters):
            if not await self._decide(commit, _SPOOLING_SECONDS):
                raise Unavailable("the schedd did not take the jobs' files, so the jobs were withdrawn")
        else:
            self._adopt(commit, {final: _as_queued(cluster, final) for final, cluster in queued.items()})
        return warnings

    # Finding out

    async def settle(self, owner: str | None = None) -> None:
        for commit in list(self.open.values()):
            if owner in (None, commit.promise.owner) and not commit.under_way:
                async with commit.turn:
                    if commit.id in self.open:
                        await self._decide(commit)

    async def settle_forever(self) -> None:
        while await self.closed.until(lambda: any(not one.under_way for one in self.open.values())):
            try:
                await self.settle()
            except (Unavailable, SiteRefusal):
                await asyncio.sleep(_RETRY_SECONDS)

    async def _decide(self, commit: _Commit, patience: float = 0) -> bool:
        """Adopt the commit's jobs if all are there, or else remove them."""
        calls, deadline = self._site.calls, time.monotonic() + patience
        unspooled = f"{commit.constraint} && Spooled =?= true && StageInFinish =?= undefined"
        while (waiting := await calls.call(queue.survey, unspooled)) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        if waiting:  # By constraint, so that a job whose files have just arrived is spared.
            await calls.call(queue.act, "Remove", unspooled, "its transaction was cut short")
        jobs = await self._jobs_of(commit)
        sizes = sorted((ads[0].get_int(PROVISIONAL), len(ads)) for ads in jobs.values())
        whole = sizes == sorted((provisional, size) for provisional, size, _ in commit.clusters)
        # Without a history, jobs that have finished are not found; but only a whole commit lets any run.
        if len(commit.clusters) == 1 and jobs and not commit.clusters[0][2]:
            whole = True
        if not whole or any(
            ad.get_bool("Spooled") and "StageInFinish" not in ad for ads in jobs.values() for ad in ads
        ):
            if jobs:
                await calls.call(queue.act, "Remove", commit.constraint, "its transaction was not committed")
            self._close(commit)
            return False
        await self._open_gate(commit, jobs)
        self._adopt(commit, jobs)
        return True

    async def _jobs_of(self, commit: _Commit) -> dict[int, list[ClassAd]]:
        rows: dict[JobId, queue.Row] = {}
        later, more = "true", True
        while more:
            found, more = await self._site.calls.call(queue.query, both(commit.constraint, later), ())
            rows |= {JobId(row.cluster, row.proc): row for row in found}
            later = after(max(rows, default=JobId(0, 0)))
        if missing := sum(size for _, size, _ in commit.clusters) - len(rows):
            found = await self._schedd.history(self._site.calls, commit.constraint, max(missing, 1))
            rows |= {JobId(row.cluster, row.proc): row for row in found}
        # Anyone can copy the id into an ad, but only into a later cluster than the one that they saw it in.
        jobs: dict[int, list[ClassAd]] = {}
        genuine: dict[int, int] = {}
        for job_id, row in sorted(rows.items()):
            ad = readable(row.text)
            if genuine.setdefault(ad.get_int(PROVISIONAL), job_id.cluster) == job_id.cluster:
                jobs.setdefault(job_id.cluster, []).append(ad)
        return jobs

    async def _open_gate(self, commit: _Commit, jobs: dict[int, list[ClassAd]]) -> None:
        """A hold with no code is ours: the gate, or what the schedd's wait for files has turned into."""
        shut = {
            f"{cluster}.{ad.get_int('ProcId')}": ad
            for cluster, ads in jobs.items()
            for ad in ads
            if ad.get("JobStatus") == JobStatus.HELD and not ad.get_int("HoldReasonCode") and HOLD in ad
        }
        if held := [job_id for job_id, ad in shut.items() if ad.get_bool(HOLD)]:
            values = {name: spelled(name, value) for name, value in SUBMITTED_ON_HOLD.items()}
            with contextlib.suppress(SiteRefusal):  # They are held all the same.
                await self._site.calls.call(queue.edit, held, values)
            for job_id in held:
                shut.pop(job_id).update(SUBMITTED_ON_HOLD)
        if shut:
            await self._site.calls.call(queue.act, "Release", list(shut), "its transaction was committed")

    def _adopt(self, commit: _Commit, jobs: dict[int, list[ClassAd]]) -> None:
        """In one step, so that the receipt, the jobs and their first events commit together."""
        user, now, self.has_queued = user_named(commit.promise.owner), time.time(), True
        spooled = {provisional: one for provisional, _, one in commit.clusters}
        for final in jobs:
            self._ledger.make_way(final)
        self._listener.queued(commit.promise, {final: len(ads) for final, ads in jobs.items()})
        for final, ads in jobs.items():
            provisional = ads[0].get_int(PROVISIONAL)
            common = ads[0].parent or ads[0].copy()
            for ad in (common,) if ads[0].parent else (common, *ads):
                ad.update({USER: user, "Spooled": spooled.get(provisional, False)})
            self._tables.add_cluster(
                final, common, Origin(provisional, user, commit.owner, common.get_bool("Spooled"))
            )
            for ad in ads:
                self._ledger.introduce(JobId(final, ad.get_int("ProcId")), ad, now)
        self._close(commit)

    def _close(self, commit: _Commit) -> None:
        del self.open[commit.id]
        self._tables.drop_commit(commit.id)
        self.closed.fire()


def _as_queued(cluster: StagedCluster, final: int) -> list[ClassAd]:
    """Near enough for the first events, and it spares the schedd a query for all that it was just sent."""
    assert cluster.common is not None
    for ad in (cluster.common, *cluster.jobs) if RENUMBER in cluster.common else ():
        renumber(ad, cluster.id, final)
    cluster.common.update({"ClusterId": final, PROVISIONAL: cluster.id, "QDate": int(time.time())})
    return cluster.jobs
