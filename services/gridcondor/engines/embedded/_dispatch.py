"""Getting idle jobs run: hold claims on slots, and give each one job after another."""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import Callable, Coroutine, Sequence
from functools import cache, partial
from typing import Any

from gridcondor.classad import ClassAd
from gridcondor.common.grid import is_grid
from gridcondor.common.hosted import HOSTED_BY
from gridcondor.common.job_ids import JobId
from gridcondor.common.patience import tell
from gridcondor.common.universes import for_matching
from gridcondor.engines.embedded._attempts import Attempts
from gridcondor.engines.embedded._batches import Batch
from gridcondor.engines.embedded._claims import Charge, Claim
from gridcondor.engines.embedded._deferral import DEFERRAL_KEYS, offered_from, start_time
from gridcondor.engines.embedded._idle import IdleJobs, Shape
from gridcondor.engines.embedded._queue import JobQueue
from gridcondor.engines.embedded._stages import UNDER_WAY, Cause, Stage, Stimulus
from gridcondor.engines.embedded._tables import Job
from gridcondor.messages.claims import ReleaseClaim, RequestClaim
from gridcondor.messages.common import ClaimRefused
from gridcondor.messages.execution import Ending
from gridcondor.messages.matchmaking import Match, ResourceRequest
from gridcondor.messages.scheduler import ClaimState
from gridcontainer.hosting import Container, Pulse, sliced, steady_time
from gridcontainer.security import Caller
from gridcontainer.soap import Fault

ASK_AGAIN_SECONDS = 1.0  # After a refusal, which might otherwise repeat as fast as matches can be made.
CLAIMING_SECONDS = 2
_CLAIMS_PER_PASS = 20  # Of the event loop, so that thousands of matches keep no call waiting.
_UNUSED_SECONDS = 60  # Then a claim lapses by itself.
_RENEWAL_SECONDS = _UNUSED_SECONDS / 3

log = logging.getLogger(__name__)


def _needs_slot(ad: ClassAd) -> bool:
    return HOSTED_BY not in ad and not is_grid(ad)


class Dispatcher:
    def __init__(
        self,
        container: Container,
        name: str,
        queue: JobQueue,
        attempts: Attempts,
        ask: Callable[[float], None],
    ) -> None:
        """`ask` gets the negotiator's attention within so many seconds."""
        self._container, self._name = container, name
        self._queue, self._attempts, self._ask = queue, attempts, ask
        self._own_startd = container.handle("Startd")
        self._idle = IdleJobs()
        self._deferred: set[JobId] = set()  # Idle, and not yet asking for a slot.
        self._seated: dict[JobId, Claim] = {}  # Idle, and waiting on a claim for their time.
        self._claims: dict[str, Claim] = {}
        self._changed = Pulse()
        self._draining = False
        queue.greeters.append(self._greet)
        queue.observers.append(self._observe)

    def _greet(self, batch: Batch) -> None:
        if batch.stage is not Stage.IDLE:
            return
        if batch.ad.has_any(DEFERRAL_KEYS) or "jobuniverse" in batch.ads.varying:
            for job, ad in self._queue.each(batch):
                self._observe(job, ad)
        elif _needs_slot(batch.ad):
            self._idle.add_all(batch)
            self._ask(0.0)
            self._changed.fire()

    def _observe(self, job: Job, ad: ClassAd) -> None:
        self._seated.pop(job.id, None)
        if job.id in self._deferred:
            self._deferred.remove(job.id)
            self._container.deadlines.clear((self, job.id))
        if job.stage is not Stage.IDLE or not _needs_slot(ad):
            self._idle.discard(job.id)
        elif (moment := offered_from(ad, now := time.time())) > now:
            self._idle.discard(job.id)
            self._deferred.add(job.id)
            self._container.deadlines.set(
                (self, job.id), moment, partial(self._look_again, job), by_calendar=True
            )
        else:
            self._idle.add(job.id, ad)
            self._ask(0.0)
        self._changed.fire()

    def _look_again(self, job: Job) -> None:
        self._observe(job, self._queue.ad(job.id))

    def _ad(self, job_id: JobId) -> ClassAd:
        return for_matching(self._queue.ad(job_id), self._own_startd)

    # Getting claims

    async def requests(self, significant: tuple[str, ...]) -> list[ResourceRequest]:
        self._attempts.hosts.refresh()
        async for _ in sliced(self._idle.widen(significant, self._queue.ad)):
            pass
        return [
            ResourceRequest(shape.id, shape.waiting, self._ad(shape.first))
            async for shape in sliced(self._idle.shapes())
            if shape.waiting and not self._container.draining
        ]

    async def claim(self, matches: Sequence[Match]) -> None:
        """Waiting keeps the next cycle from offering the same slots for the same jobs. A silent Startd is not
        waited for, or it would keep the others' slots from us too."""
        asking, ad_of = set[asyncio.Task[None]](), cache(self._ad)
        for count, match in enumerate(matches, 1):
            asking.add(task := self._container.spawn(self._claim(match, ad_of)))
            task.add_done_callback(asking.discard)
            if not count % _CLAIMS_PER_PASS:
                await asyncio.sleep(0)
        if asking:
            await asyncio.wait(asking, timeout=CLAIMING_SECONDS)

    async def _claim(self, match: Match, ad_of: Callable[[JobId], ClassAd]) -> None:
        if (shape := self._idle.shape(match.request_id)) is None:
            self._ask(0.0)  # Those jobs have gone, and others may want the slot.
            return
        if claim := await self._request(match, ad_of(shape.first)):
            self._hold(claim, partial(self._use, claim, shape))

    async def _request(self, match: Match, ad: ClassAd, patience: float | None = None) -> Claim | None:
        """A claim that is granted too late lapses by itself."""
        job = ClassAd({"ScheddName": self._name}, parent=ad)
        request = RequestClaim(secrets.token_hex(16), match.slot_name, job)
        try:
            async with asyncio.timeout(patience):
                slot = (await self._container.port(match.startd).call(request)).slot
        except (Fault, TimeoutError) as problem:
            log.debug("%s was not claimed: %s", match.slot_name, problem)
            self._ask(ASK_AGAIN_SECONDS)
            return None
        return Claim(request.claim_id, match.startd, slot, Charge.of(job, slot))

    def resume(self) -> None:
        for job in self._queue.attempted():
            if (attempt := job.attempt) and attempt.startd:
                ad = self._queue.ad(job.id)
                slot = ClassAd({"Name": ad.get_str("RemoteHost")})
                claim = Claim(attempt.claim_id, attempt.startd, slot, Charge.of(ad, slot), True, job.id)
                self._hold(claim, partial(self._attempts.see_through, job, attempt, resume=True))

    def _hold(self, claim: Claim, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async def hold() -> None:
            try:
                await work()
                claim.job_id = None
                if claim.state is ClaimState.LEAVING and await self._renew(claim):
                    claim.state = ClaimState.HANDED_OUT  # Listed for a while, to answer a repeated request.
                    self._changed.fire()
                    await self._container.deadlines.sleep_until(time.time() + _UNUSED_SECONDS)
                else:
                    claim.state = ClaimState.RELEASED
                    await tell(self._container, claim.startd, ReleaseClaim(claim.id), _UNUSED_SECONDS)
            finally:
                if self._claims.get(claim.id) is claim:
                    del self._claims[claim.id]
                self._changed.fire()

        self._claims[claim.id] = claim
        self._container.spawn(hold())

    async def _ask_for(self, startd: str, claim_id: str, user: str) -> ClassAd:
        """With no slot named, only a claim that exists is granted."""
        request = RequestClaim(claim_id, "", ClassAd({"User": user, "ScheddName": self._name}))
        return (await self._container.port(startd).call(request)).slot

    async def _renew(self, claim: Claim) -> bool:
        with contextlib.suppress(Fault):
            claim.slot = await self._ask_for(claim.startd, claim.id, claim.charge.user)
            return True
        return False

    # Using them

    def _is_usable(self, claim: Claim) -> bool:
        return claim.state is ClaimState.HELD and not (self._draining or self._container.draining)

    async def _use(self, claim: Claim, shape: Shape) -> None:
        suited: tuple[Shape, bool] | None = None

        def suits(job_id: JobId) -> bool:
            nonlocal suited
            case = (self._idle.shape_of(job_id), self._idle.shape_count() > 1)
            if case != suited:
                if not claim.is_as_good_as_new(ad := self._ad(job_id), has_rivals=case[1]):
                    return False
                suited = case if claim.judges_by_shape(ad) else None
            return True

        if shape.waiting:
            mark = self._idle.mark(shape)
            job_id: JobId | None = shape.first
            while job_id and self._is_usable(claim) and await self._run(job_id, claim):
                claim.used, claim.job_id = True, None
                job_id = self._idle.next_for(mark, suits)

    async def _run(self, job_id: JobId, claim: Claim) -> bool:
        """Make one attempt. Returns whether the claim is good for another."""
        job = self._queue.get(job_id)
        assert job, "idle jobs are queued"
        claim.job_id = job_id
        if (moment := start_time(self._queue.ad(job_id))) > time.time() and not await self._seat(
            job, claim, moment
        ):
            return False
        attempt = self._attempts.begin(job, claim.startd, claim.id, claim.slot, reused=claim.used)
        if attempt is None:
            await asyncio.sleep(0)
            return True
        await self._attempts.see_through(job, attempt, resume=False)
        return attempt.ending in (Ending.EXITED, Ending.FAILED)

    async def _seat(self, job: Job, claim: Claim, moment: float) -> bool:
        """Keep the claim for a deferred job. False if either has changed before its time."""
        self._idle.discard(job.id)
        self._seated[job.id], claim.used = claim, True
        kept = await self._keep(claim, moment, lambda: self._seated.get(job.id) is not claim)
        if self._seated.get(job.id) is not claim:
            return False
        if not kept:
            self._look_again(job)
        return kept

    async def _keep(
        self, claim: Claim, moment: float, enough: Callable[[], object], *, steady: bool = False
    ) -> bool:
        """Keep an unused claim from lapsing, until the moment at most. False if it is of no more use."""
        now = steady_time if steady else time.time
        while self._is_usable(claim) and not enough() and (left := moment - now()) > 0:
            woken = await self._changed.until(
                lambda: not self._is_usable(claim) or enough(), min(left, _RENEWAL_SECONDS)
            )
            if not woken and left > _RENEWAL_SECONDS and not await self._renew(claim):
                return False
        return self._is_usable(claim)

    # Claims and their users

    def claims(self, caller: Caller) -> list[Claim]:
        held = (claim for claim in self._claims.values() if claim.state is not ClaimState.RELEASED)
        return [claim for claim in held if caller.owns(claim.charge.user)]

    async def take_in(self, startd: str, claim_id: str, user: str, caller: Caller) -> Claim:
        slot = await self._ask_for(startd, claim_id, user)
        caller.require_owner(slot.get_str("RemoteUser"), "the claim")
        if (claim := self._claims.get(claim_id)) and claim.state is not ClaimState.HANDED_OUT:
            caller.require_owner(claim.charge.user, "the claim")
            if claim.state is not ClaimState.HELD:
                raise ClaimRefused("the Scheduler is giving that claim up")
            return claim
        claim = Claim(claim_id, startd, slot, Charge.on(slot), used=True)
        self._hold(claim, partial(self._use_for_any, claim))
        return claim

    async def _use_for_any(self, claim: Claim) -> None:
        """Its user has given it for their jobs: it goes to any that fits, and waits a while for one."""
        unfit: set[Shape] = set()

        def fitting() -> Shape | None:
            for shape in self._idle.shapes(claim.charge.submitter):
                if shape not in unfit and not shape.is_parallel and claim.accepts(self._ad(shape.first)):
                    return shape
                unfit.add(shape)
            return None

        while await self._keep(claim, steady_time() + _UNUSED_SECONDS, fitting, steady=True) and (
            shape := fitting()
        ):
            if not await self._run(shape.first, claim):
                return
            claim.job_id = None
            if not fitting():
                return

    async def hand_out(self, claim_id: str, wait: float, caller: Caller) -> Claim:
        claim = self._claims.get(claim_id)
        if claim is None or claim.state is ClaimState.RELEASED or not caller.owns(claim.charge.user):
            raise ClaimRefused(f"the Scheduler holds no such claim for {caller.name}")
        if self._container.peers.is_foreign(claim.startd):
            raise ClaimRefused("the claim is in another pool, which takes jobs only from this Scheduler")
        if claim.state is ClaimState.HELD:
            claim.state = ClaimState.LEAVING
            self._changed.fire()
        await self._changed.until(lambda: claim.state is not ClaimState.LEAVING, wait)
        if claim.state is ClaimState.RELEASED:
            raise ClaimRefused("the claim ended with its job")
        return claim

    async def drain(self) -> None:
        """An attempt on a worker that does not answer is left for the next start to see to."""

        def is_done_with(claim: Claim) -> bool:
            if claim.job_id:
                return self._attempts.is_disconnected(claim.job_id)
            return claim.state is ClaimState.HANDED_OUT

        self._draining = True
        for job in self._queue.attempted():
            if job.stage in UNDER_WAY and _needs_slot(self._queue.ad(job.id)):
                self._queue.apply(job, Stimulus(Cause.VACATE, "the container is stopping"))
        self._changed.fire()
        await self._changed.until(lambda: all(map(is_done_with, self._claims.values())))
