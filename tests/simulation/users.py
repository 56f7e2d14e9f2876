"""The users: they submit and steer through the same faulty network, and hold the pool to its answers."""

import asyncio
import math

from gridcondor.messages import scheduler as messages
from gridcondor.messages.workflows import StartDag
from gridcontainer.messages import ogsi
from gridcontainer.soap import AnyElement, Unavailable
from tests.simulation.plan import INPUT, USERS
from tests.simulation.witness import DAG_ORDER, ENDS, LOST

_ORDERS = {
    "hold": (messages.HoldJobs, "Held"),
    "release": (messages.ReleaseJobs, "Released"),
    "remove": (messages.RemoveJobs, None),
    "vacate": (messages.VacateJobs, None),
}
_ENDING_SECONDS = 12_000  # Past the longest outage and the longest lease.


class Users:
    def __init__(self, world, plan, witness, network, desk):
        self._world, self._plan, self._witness = world, plan, witness
        self._network, self._desk = network, desk
        self._receipts, self._removed = {}, set()
        self._tasks = [self._later(job.at, self._submit, job) for job in plan.jobs]
        self._tasks += [self._later(moment, self._steer, verb) for moment, verb in plan.orders]
        self._tasks += [self._later(0, self._start_dag)] if plan.nodes else []

    def _later(self, seconds, action, *arguments):
        async def act():
            await asyncio.sleep(seconds)
            await action(*arguments)

        return asyncio.create_task(act())

    async def call(self, user, request, path="Scheduler"):
        pause = 0.1
        while True:
            try:
                return await self._network.call(self._desk, path, request, user)
            except Unavailable:
                await asyncio.sleep(pause := min(pause * 2, 8))

    def owner_of(self, story):
        return self._witness.work[story.tag].user if story.tag else USERS[0]

    async def _submit(self, job):
        answer = await self.call(job.user, messages.Submit(job.text(), files=(INPUT,), submission_id=job.tag))
        self._world.note(job.user, f"has submitted {job.tag} as {' '.join(answer.job_ids)}")
        self._world.counts["submission repeated"] += answer.repeated
        first = self._receipts.setdefault(job.tag, answer.job_ids)
        self._witness.require(first == answer.job_ids, LOST, f"{job.tag} was {first} before")
        is_stored = answer.job_ids[0] in self._witness.jobs and len(answer.job_ids) == job.count
        self._witness.require(is_stored, LOST, f"{job.tag} was acknowledged, and is not on disk")

    async def _start_dag(self):
        start = StartDag("dag", self._desk.depth.dag_folder(), submission_id="dag")
        creation = ogsi.CreateService(creation_parameters=ogsi.Extensibility(AnyElement.of(start)))
        await self.call(USERS[0], creation, "DAGManFactory")
        self._world.note(USERS[0], "has started the DAG")
        self._witness.require(self._witness.tries[None], LOST, "the DAG was acknowledged, and is not on disk")

    async def _steer(self, verb):
        dice, jobs = self._world.random, self._witness.jobs
        if verb == "submit again":
            await (self._submit(dice.choice(self._plan.jobs)) if self._plan.jobs else self._start_dag())
        elif queued := [job for job, story in jobs.items() if not story.has_ended]:
            await self._order(verb, job := dice.choice(queued))
            if verb == "hold" and self._world.chance(0.6):
                await asyncio.sleep(self._world.between(0.01, 20))
                await self._order("release", job)

    async def _order(self, verb, job):
        story, (request, event) = self._witness.jobs[job], _ORDERS[verb]
        story.removal_asked |= verb == "remove"
        story.stop_asked |= verb != "release"
        before = story.events.count(event)
        self._world.note(self.owner_of(story), f"asks to {verb} {job}", f"order {verb}")
        if job in (await self.call(self.owner_of(story), request((job,)))).job_ids:
            if verb == "remove":
                self._removed.add(job)
            elif event:
                is_stored = story.events.count(event) > before
                self._witness.require(
                    is_stored, LOST, f"the {verb} of {job} was answered, and is not on disk"
                )

    async def see_out(self):
        """Once the faults have stopped: release what is held, remove what never ends, and wait.

        A job that never ends is removed only when the queue tells the truth about it, as in time it must.
        """
        world, witness = self._world, self._witness
        deadline, pause = world.now + _ENDING_SECONDS, 1
        while left := self._unfinished():
            if world.now > deadline:
                return world.fail(ENDS, f"{', '.join(left)} after {_ENDING_SECONDS} s with no faults")
            for job, story in list(witness.jobs.items()):
                endless = story.tag and witness.work[story.tag].seconds == math.inf
                if endless and not (story.has_ended or job in self._removed):
                    if witness.is_shown_truly(story):
                        await self._order("remove", job)
                elif story.state == "held" and job not in self._removed:
                    await self._order("release", job)
            await asyncio.sleep(pause := min(pause * 1.3, 30))
        await asyncio.gather(*self._tasks)
        return self._check_the_end()

    def _unfinished(self):
        jobs = self._witness.jobs
        left = [f"job {job} is {story.state}" for job, story in jobs.items() if not story.has_ended]
        left += [
            f"job {job} is unheard of" for ids in self._receipts.values() for job in ids if job not in jobs
        ]
        return left + ["a user has no answer" for task in self._tasks if not task.done()]

    def _check_the_end(self):
        witness, plan = self._witness, self._plan
        for job in sorted(self._removed):
            witness.require(witness.jobs[job].state == "removed", LOST, f"the removal of {job} was forgotten")
        of_the_dag = [one for one in witness.jobs.values() if witness.work.get(one.tag) not in plan.jobs]
        if plan.nodes and not any(story.removal_asked for story in of_the_dag):
            for node in plan.nodes:
                did, should = witness.has_succeeded(node.tag), plan.succeeds(node)
                witness.require(did == should, DAG_ORDER, f"{node.tag} has {'not ' * should}succeeded")
            (own,), code = witness.jobs_of(witness.tries[None][0]), 1 - all(map(plan.succeeds, plan.nodes))
            witness.require(own.exit_code == code, DAG_ORDER, f"the DAG returned {own.exit_code}, not {code}")
            self._world.counts["DAG failed" if code else "DAG succeeded"] += 1
