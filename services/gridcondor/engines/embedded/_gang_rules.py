"""What the nodes of a parallel job come to, as one job. No I/O.

Each node lives the life of a job, by the table in `_states`. The first that fails ends the others, and when
all have ended, one ending stands for them all. A loss outranks a failure, since a program that loses a peer
usually fails because of that, and often before the loss is known.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gridcondor.checkpoint import Checkpointing
from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.common.parallel import environment_with, for_node, node_count
from gridcondor.engines.embedded._stages import Cause, Stimulus
from gridcondor.engines.embedded._tables import Job
from gridcondor.messages.common import OUTCOME_UNKNOWN
from gridcondor.transfer import standard_stream, submit_path

GRACE_SECONDS = 2  # For the others to exit by themselves, and so send their outputs, once one has ended all.

EXIT_STATUS = ("ExitBySignal", "ExitCode", "ExitSignal", "JobCoreDumped")
_SUMMED = ("RemoteUserCpu", "RemoteSysCpu", "CpusUsage", "NumPids", "BytesSent", "BytesRecvd")
_LARGEST = ("MemoryUsage", "ResidentSetSize", "ImageSize", "DiskUsage", "RemoteWallClockTime")
_OF_THE_WHOLE = ("JobDisconnectedDate", "ShadowHandle", "RemoteHosts", "AllRemoteHosts", *_SUMMED)


@dataclass(slots=True, kw_only=True)
class Node(Job):
    """Its id is its cluster and its number."""

    job_id: JobId
    ad: ClassAd
    started: bool = False
    ending: Stimulus | None = None
    order: int = 0  # In which it ended, from 1.
    dismissed: bool = False  # It ended because it was told to.

    @property
    def number(self) -> int:
        return self.id.proc

    @property
    def succeeded(self) -> bool:
        return self._ended(Cause.EXITED) and self.ad.get("ExitCode") == 0

    @property
    def failed(self) -> bool:
        return self._ended(Cause.EXITED) and not self.succeeded

    @property
    def is_lost(self) -> bool:
        return self._ended(Cause.EVICTED, Cause.NOT_STARTED) and not self.dismissed

    def _ended(self, *causes: Cause) -> bool:
        return self.ending is not None and self.ending.cause in causes


def shared_by_nodes(job: ClassAd) -> ClassAd:
    ad = ClassAd({name: value for name, value in job.items() if name not in _OF_THE_WHOLE})
    if any(Checkpointing.of(ad)):  # Checkpoints that nodes took at different times would not agree.
        ad.update(WantFTOnCheckpoint=False, WantCheckpointSignal=False, WhenToTransferOutput="ON_EXIT")
    return ad


def node_ads(jobs: Sequence[ClassAd]) -> Iterator[ClassAd]:
    """In the order of their numbers."""
    total, number = sum(map(node_count, jobs)), 0
    writers: dict[str, int] = {}
    for job in map(shared_by_nodes, jobs):
        for _ in range(node_count(job)):
            node = for_node(job, number)
            variables = {"_CONDOR_PROCNO": number, "_CONDOR_NPROCS": total}
            node.update(Environment=environment_with(node, variables), NumNodes=total)
            for stream in ("Out", "Err"):  # Nodes that shared a file would overwrite each other.
                name = standard_stream(node, stream)
                if name and writers.setdefault(submit_path(node, name), number) != number:
                    node[stream] = f"{name}.{number}"
            yield node
            number += 1


def cause_to_stop(node: Node, *, waits_for_all: bool) -> tuple[str, float] | None:
    """Why the end of this node ends the others, and how long they may yet take."""
    if node.ending is None or node.dismissed:
        return None
    if node.succeeded:
        return None if waits_for_all or node.number else ("node 0 has finished", GRACE_SECONDS)
    if node.failed:
        return f"node {node.number} has failed", GRACE_SECONDS
    return _named(node).reason, 0


def conclusion(nodes: Sequence[Node], vacated: str | None, *, waits_for_all: bool) -> Stimulus:
    """Once all have ended. `vacated` is why the job as a whole was told to stop, if it was."""
    in_order = sorted(nodes, key=lambda node: node.order)
    awaited = nodes if waits_for_all else nodes[:1]
    done = all(node.succeeded for node in awaited) and all(node.started for node in nodes)
    done_at = max(node.order for node in awaited) if done else len(nodes)
    if vacated is not None and not done:
        return Stimulus(Cause.EVICTED, vacated)
    if lost := [node for node in in_order[:done_at] if node.is_lost]:
        unknown = any(node.ending and node.ending.attributes.get(OUTCOME_UNKNOWN) for node in lost)
        return replace(_named(lost[0]), attributes={OUTCOME_UNKNOWN: unknown})
    for node in in_order:
        if node.ending and node.ending.cause is Cause.FAILED:
            return replace(_named(node), attributes=_exit_status(node))
    if first := next((node for node in in_order if node.failed), nodes[0] if done else None):
        return Stimulus(Cause.EXITED, attributes=_exit_status(first))
    absent = next((node for node in in_order if not node.started), in_order[0])
    return _named(absent) if absent.is_lost else Stimulus(Cause.EVICTED, f"node {absent.number} was stopped")


def _named(node: Node) -> Stimulus:
    assert node.ending
    return replace(node.ending, reason=f"node {node.number}: {node.ending.reason or 'it was evicted'}")


def _exit_status(node: Node) -> ClassAd:
    return ClassAd({name: node.ad[name] for name in EXIT_STATUS if name in node.ad.own()})


def total_usage(nodes: Iterable[Node]) -> ClassAd:
    """Times and traffic are summed. Sizes are the largest node's, to compare with what each requests."""
    ads, usage = [node.ad.own() for node in nodes], ClassAd()
    for names, combine in ((_SUMMED, sum), (_LARGEST, max)):
        for name in names:
            if figures := [one for ad in ads if isinstance(one := ad.get(name), int | float)]:
                usage[name] = round(combine(figures), 3)
    return usage
