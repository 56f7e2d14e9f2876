"""Claiming all the slots of a parallel job at once. If one is refused, the rest are given back at once."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.common.parallel import is_parallel, node_count
from gridcondor.engines.embedded._attempts import Attempts
from gridcondor.engines.embedded._claims import Charge, Claim
from gridcondor.engines.embedded._deferral import start_time
from gridcondor.engines.embedded._dispatch import ASK_AGAIN_SECONDS, CLAIMING_SECONDS, Dispatcher
from gridcondor.engines.embedded._gang_rules import Node
from gridcondor.engines.embedded._gangs import Gangs
from gridcondor.engines.embedded._queue import JobQueue
from gridcondor.engines.embedded._tables import Job
from gridcondor.messages.matchmaking import Match, ResourceRequest
from gridcontainer.hosting import Container

_SILENCE_SECONDS = 10  # That the other slots are kept for, while one Startd does not answer.


class GangDispatcher(Dispatcher):
    def __init__(
        self,
        container: Container,
        name: str,
        queue: JobQueue,
        attempts: Attempts,
        ask: Callable[[float], None],
        gangs: Gangs,
    ) -> None:
        super().__init__(container, name, queue, attempts, ask)
        self._gangs = gangs
        self._claiming: set[int] = set()  # Clusters.
        self._last_refusal = 0.0

    def _whole(self, cluster: int) -> list[Job]:
        """The gang, if all of it is asking for slots."""
        jobs = self._gangs.members(cluster)
        return jobs if cluster not in self._claiming and all(job.id in self._idle for job in jobs) else []

    async def requests(self, significant: tuple[str, ...]) -> list[ResourceRequest]:
        requests, whole = [], {}
        for request in await super().requests(significant):
            if not is_parallel(request.job):
                requests.append(request)
                continue
            if (cluster := request.job.get_int("ClusterId")) not in whole:
                whole[cluster] = bool(self._whole(cluster))
            if whole[cluster]:
                requests.append(replace(request, count=node_count(request.job)))
        return requests

    async def claim(self, matches: Sequence[Match]) -> None:
        singles: list[Match] = []
        offers: dict[int, dict[JobId, list[Match]]] = defaultdict(lambda: defaultdict(list))
        for match in matches:
            if (shape := self._idle.shape(match.request_id)) and shape.is_parallel:
                offers[shape.first.cluster][shape.first].append(match)
            else:
                singles.append(match)
        asking = [self._container.spawn(self._claim_all(*one)) for one in offers.items()]
        await super().claim(singles)
        if asking:
            await asyncio.wait(asking, timeout=CLAIMING_SECONDS)

    async def _claim_all(self, cluster: int, offers: dict[JobId, list[Match]]) -> None:
        jobs = self._whole(cluster)
        ads = {job.id: self._ad(job.id) for job in jobs}
        if not jobs or any(len(offers[one]) != node_count(ad) for one, ad in ads.items()):
            self._ask(ASK_AGAIN_SECONDS)  # It has changed, or the Negotiator is from before there were gangs.
            return
        self._claiming.add(cluster)
        claims = await asyncio.gather(
            *(self._request(match, ads[one], _SILENCE_SECONDS) for one in ads for match in offers[one])
        )
        self._container.spawn(self._run_all(jobs, ads, [claim for claim in claims if claim], all(claims)))

    async def _run_all(
        self, jobs: list[Job], ads: dict[JobId, ClassAd], claims: list[Claim], granted: bool
    ) -> None:
        def has_changed() -> bool:
            return any(job.id not in self._idle or self._ad(job.id) != ads[job.id] for job in jobs)

        moment = max(map(start_time, ads.values()))
        if granted and moment > time.time():
            granted = all(await asyncio.gather(*(self._keep(one, moment, has_changed) for one in claims)))
        if granted and not has_changed() and all(map(self._is_usable, claims)):
            for node, claim in zip(self._gangs.begin(jobs, claims), claims, strict=True):
                claim.used, claim.job_id = True, node.job_id
                self._hold(claim, partial(self._see_through, node, resume=False))
        else:
            for claim in claims:
                self._hold(claim, partial(asyncio.sleep, 0))
            # Slots that are given back wake the Negotiator, which may well make the same offer.
            lately, self._last_refusal = self._last_refusal, time.monotonic()
            if self._last_refusal - lately < 2 * ASK_AGAIN_SECONDS:
                await asyncio.sleep(ASK_AGAIN_SECONDS)
            self._ask(0.0)
        self._claiming.remove(jobs[0].id.cluster)

    async def _see_through(self, node: Node, *, resume: bool) -> None:
        if node.attempt:
            await self._gangs.attempts.see_through(node, node.attempt, resume=resume)

    def resume(self) -> None:
        super().resume()
        for node in self._gangs.nodes.running():
            attempt = node.attempt
            assert attempt
            slot = ClassAd({"Name": node.ad.get_str("RemoteHost")})
            claim = Claim(attempt.claim_id, attempt.startd, slot, Charge.of(node.ad, slot), True, node.job_id)
            self._hold(claim, partial(self._see_through, node, resume=True))
        self._gangs.resume()
