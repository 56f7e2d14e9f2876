"""Keeping parallel jobs and their nodes in step: orders go down to the nodes, and news comes up from them."""

import contextlib
import secrets
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.common.parallel import is_parallel, node_count, waits_for_all
from gridcondor.engines.embedded._attempts import Attempts
from gridcondor.engines.embedded._claims import Claim
from gridcondor.engines.embedded._effects import DISCONNECTED_SINCE
from gridcondor.engines.embedded._gang_rules import (
    GRACE_SECONDS,
    Node,
    cause_to_stop,
    conclusion,
    node_ads,
    total_usage,
)
from gridcondor.engines.embedded._inputs import FilesWithInputs
from gridcondor.engines.embedded._nodes import NodeQueue
from gridcondor.engines.embedded._policy import JobPolicy
from gridcondor.engines.embedded._queue import JobQueue
from gridcondor.engines.embedded._stages import Cause, IllegalMove, Stage, Stimulus
from gridcondor.engines.embedded._tables import Attempt, Job
from gridcondor.spool import Manifest
from gridcontainer.hosting import Container, steady_time, wall_time

_ORDERS = (Cause.HOLD, Cause.POLICY_HOLD, Cause.REMOVE, Cause.POLICY_REMOVE, Cause.VACATE, Cause.RELEASE)
_USAGE_SECONDS = 1


class Gangs:
    def __init__(
        self,
        container: Container,
        prefix: str,
        queue: JobQueue,
        attempts: Attempts,
        files: FilesWithInputs,
        policy: JobPolicy,
    ) -> None:
        self._deadlines, self._queue, self._files, self._policy = container.deadlines, queue, files, policy
        self.nodes = NodeQueue(container.store, prefix)
        self.attempts = attempts.of_nodes(self.nodes)
        self._stops: dict[int, tuple[str, float]] = {}  # By cluster: why its nodes are to stop, and when.
        self._summed: dict[JobId, float] = {}
        self._busy = False  # With a change of our own to a whole gang.
        queue.followers.append(self._pass_down)
        self.nodes.followers.append(self._pass_up)

    def load(self) -> None:
        self.nodes.load(self._queue.ad)

    def resume(self) -> None:
        for cluster, nodes in list(self.nodes.gangs.items()):
            for node in sorted(nodes, key=lambda node: node.order):
                self._note_end(node)
            self._settle(cluster)

    def members(self, cluster: int) -> list[Job]:
        if nodes := self.nodes.gangs.get(cluster):
            return [
                job for one in dict.fromkeys(node.job_id for node in nodes) if (job := self._queue.get(one))
            ]
        return [job for job in self._queue.jobs(cluster) if is_parallel(self._queue.ad(job.id))]

    def begin(self, jobs: Sequence[Job], claims: Sequence[Claim]) -> list[Node]:
        """There is a claim for each node, in order. All of it is one commit."""
        cluster, ads = jobs[0].id.cluster, [self._queue.ad(job.id) for job in jobs]
        owners = [job.id for job, ad in zip(jobs, ads, strict=True) for _ in range(node_count(ad))]
        nodes = self.nodes.gangs[cluster] = [
            Node(JobId(cluster, number), Stage.IDLE, job_id=owner, ad=ad)
            for number, (owner, ad) in enumerate(zip(owners, node_ads(ads), strict=True))
        ]
        names = [claim.slot.get_str("Name") for claim in claims]
        self._busy = True
        try:
            for job, ad in zip(jobs, ads, strict=True):
                own = [name for name, owner in zip(names, owners, strict=True) if owner == job.id]
                hosts = {
                    "RemoteHost": own[0],
                    "RemoteHosts": ",".join(own),
                    "AllRemoteHosts": ",".join(names),
                }
                job.attempt = Attempt(f"{job.id}-{secrets.token_hex(8)}", "", "", ClassAd())
                self._queue.apply(job, Stimulus(Cause.MATCHED, "", {**hosts, "CurrentHosts": len(own)}))
                self._files.record_outputs(job.id, ad, Manifest())
            for node, claim in zip(nodes, claims, strict=True):
                self.attempts.begin(node, claim.startd, claim.id, claim.slot, reused=False)
        finally:
            self._busy = False
        for node in nodes:
            self._note_end(node)
        self._settle(cluster)
        return nodes

    # From the jobs to the nodes

    def _pass_down(self, job: Job, stimulus: Stimulus) -> None:
        """What is done to one job of a gang is done to all."""
        cluster = job.id.cluster
        if self._busy or stimulus.cause not in _ORDERS:
            return
        if not (is_parallel(self._queue.ad(job.id)) or cluster in self.nodes.gangs):
            return
        self._busy = True
        try:
            for other in self.members(cluster):
                if other is not job:
                    self._try(other, stimulus)
            for node in self.nodes.gangs.get(cluster, ()) if stimulus.cause is not Cause.RELEASE else ():
                if node.attempt:
                    with contextlib.suppress(IllegalMove):
                        self.nodes.apply(node, stimulus)
        finally:
            self._busy = False

    def _try(self, job: Job, stimulus: Stimulus) -> None:
        with contextlib.suppress(IllegalMove):  # It is there already, or is being stopped.
            self._queue.apply(job, stimulus)

    # From the nodes to the jobs

    def _pass_up(self, node: Node, stimulus: Stimulus | None) -> None:
        if self._busy or not (job := self._queue.get(node.job_id)):
            return None
        nodes = self.nodes.gangs[node.id.cluster]
        if stimulus is None:
            return self._sum_usage(job, nodes)
        cause, about = stimulus.cause, f"node {node.number}: {stimulus.reason}"
        if node.ending:
            if cause is Cause.EXITED:
                self._try(job, Stimulus(Cause.NODE_EXITED, attributes=node.ad))
            self._note_end(node)
            self._settle(node.id.cluster)
        elif cause is Cause.SHADOWED and node is next(one for one in nodes if one.job_id == job.id):
            self._try(job, stimulus)
        elif cause is Cause.JOB_NEWS:  # What one node sets, all can read.
            for other in self.members(node.id.cluster):
                self._try(other, stimulus if other is job else replace(stimulus, events=()))
        elif cause is Cause.STARTED:
            self._try(job, Stimulus(Cause.NODE_STARTED, "", {**stimulus.attributes, "Node": node.number}))
            if all(one.started for one in nodes):
                self._note_start(cluster := node.id.cluster)
                if cluster in self._stops:  # The last to start has as long as the others had.
                    self._stops[cluster] = self._stops[cluster][0], steady_time() + GRACE_SECONDS
                    self._settle(cluster)
        elif cause is Cause.RECONNECT_FAILED:
            self._try(job, replace(stimulus, reason=about))
            silent = (one for one in nodes if one.job_id == job.id and DISCONNECTED_SINCE in one.ad)
            if another := next(silent, None):  # The job is disconnected while any node is.
                self._try(job, Stimulus(Cause.DISCONNECTED, f"node {another.number}: still out of reach"))
        elif cause in (Cause.POLICY_VIOLATION, Cause.SUSPENDED) or (
            cause is Cause.DISCONNECTED and DISCONNECTED_SINCE not in self._queue.ad(job.id)
        ):
            self._try(job, replace(stimulus, reason=about))
        elif cause is Cause.RECONNECTED and DISCONNECTED_SINCE in self._queue.ad(job.id):
            if not any(DISCONNECTED_SINCE in one.ad for one in nodes if one.job_id == job.id):
                self._try(job, stimulus)
        elif cause is Cause.UNSUSPENDED and not any(
            one.stage is Stage.SUSPENDED for one in nodes if one.job_id == job.id
        ):
            self._try(job, stimulus)
        return None

    def _sum_usage(self, job: Job, nodes: Sequence[Node]) -> None:
        """Not for each node's report, which would take time in the square of their number."""
        if (now := time.monotonic()) > self._summed.get(job.id, 0) + _USAGE_SECONDS:
            self._summed[job.id] = now
            self._queue.measure(job, total_usage(one for one in nodes if one.job_id == job.id))

    def _note_start(self, cluster: int) -> None:
        for job in self.members(cluster):
            started = {
                "ExecuteHost": "MPI_job",
                "ShadowHandle": self._queue.ad(job.id).get_str("ShadowHandle"),
            }
            self._try(job, Stimulus(Cause.STARTED, attributes=started))

    def _note_end(self, node: Node) -> None:
        cluster = node.id.cluster
        if found := cause_to_stop(node, waits_for_all=waits_for_all(self.nodes.gangs[cluster][0].ad)):
            reason, moment = found[0], steady_time() + found[1]
            if cluster not in self._stops or moment < self._stops[cluster][1]:
                self._stops[cluster] = reason, moment

    def _settle(self, cluster: int) -> None:
        nodes = self.nodes.gangs[cluster]
        if all(node.ending for node in nodes):
            self._finish(cluster, nodes)
        elif cluster in self._stops:
            reason, moment = self._stops[cluster]
            if moment > steady_time():
                self._deadlines.set((self, cluster), wall_time(moment), partial(self._settle, cluster))
            elif all(node.started for node in nodes) or not all(one.succeeded for one in nodes if one.ending):
                for node in nodes:  # After a success, not before each has had its start.
                    if node.attempt and node.attempt.stop is None:
                        self.nodes.apply(node, Stimulus(Cause.VACATE, reason))

    def _finish(self, cluster: int, nodes: Sequence[Node]) -> None:
        if any(node.started for node in nodes):
            self._note_start(cluster)
        jobs = self.members(cluster)
        self.nodes.drop(cluster)
        self._stops.pop(cluster, None)
        self._deadlines.clear((self, cluster))
        lead, ad = jobs[0], self._queue.ad(jobs[0].id)
        assert lead.attempt, "a job keeps its attempt until its nodes have ended"
        ending = conclusion(nodes, lead.attempt.stop, waits_for_all=waits_for_all(nodes[0].ad))
        usages = [total_usage(node for node in nodes if node.job_id == job.id) for job in jobs]
        ending = replace(ending, attributes={**usages[0], **ending.attributes})
        fate = self._policy.at_end(lead.stage, ad, ending, int(time.time()))
        for job, usage in zip(jobs, usages, strict=True):
            self._summed.pop(job.id, None)
            self._queue.apply(job, replace(fate, attributes={**fate.attributes, **usage}))
