"""Spooled inputs, which are kept until a cluster's last job has left the queue."""

from dataclasses import replace

from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.common.parallel import NODE_MARK, is_parallel
from gridcondor.engines import StagedCluster
from gridcondor.engines.embedded._gang_rules import node_ads
from gridcondor.engines.embedded._tables import JobTables
from gridcondor.engines.files import JobFiles
from gridcondor.messages.common import FileInfo
from gridcondor.spool import Manifest
from gridcondor.transfer import OWN_ACCOUNT, Source, as_user, inlined, plan_inputs, submit_path


class FilesWithInputs(JobFiles):
    _tables: JobTables

    def keep_inputs(self, cluster: StagedCluster) -> None:
        if cluster.spooled and cluster.common is not None:
            self.content(cluster.common).hold(
                f"{self._tables.prefix}inputs {cluster.id}", cluster.inputs.checksums()
            )

    def drop_inputs(self, last_job: ClassAd) -> None:
        if last_job.get_bool("Spooled"):
            self.content(last_job).hold(f"{self._tables.prefix}inputs {last_job.get_int('ClusterId')}", ())

    def record_outputs(self, job_id: JobId, job: ClassAd, outputs: Manifest) -> None:
        if is_parallel(job) and "NumNodes" in job:  # A node's are added to its job's.
            job_id = JobId(job_id.cluster, job.get_int("ProcId"))
            outputs = Manifest(
                [*self._tables.outputs[job_id], *(_named_for_job(job, one) for one in outputs)]
            )
        super().record_outputs(job_id, job, outputs)

    def log_path(self, job: ClassAd) -> str | None:
        """A parallel job has one log, which is node 0's."""
        return (path := super().log_path(job)) and path.replace(NODE_MARK, "0")

    def _written_in_place(self, job: ClassAd) -> dict[str, Source]:
        if not is_parallel(job):
            return super()._written_in_place(job)
        cluster, proc = job.get_int("ClusterId"), job.get_int("ProcId")
        jobs = filter(is_parallel, (self._tables.ads[JobId(cluster, one)] for one in range(proc + 1)))
        sources: dict[str, Source] = {}
        for node in node_ads(list(jobs)):
            if node["ProcId"] == proc:
                for path, file in super()._written_in_place(node).values():
                    if path != self.log_path(node):
                        file = _named_for_job(node, file)
                        sources[file.name] = Source(path, file)
        if log := self.log_path(job):
            name = log if NODE_MARK in job.get_str("Iwd") else job.get_str("UserLog")
            sources[name] = Source(log, FileInfo(name))
        return sources

    async def spooled_inputs(self, job: ClassAd) -> tuple[FileInfo, ...]:
        """Raises TransferError."""
        plan = plan_inputs(job, self._tables.inputs[job.get_int("ClusterId")].seen_by(job))
        sources = (
            await as_user(OWN_ACCOUNT, inlined, [self._source(job, source.file) for source in plan])
            if plan
            else ()
        )
        return tuple(source.file for source in sources)


def _named_for_job(node: ClassAd, file: FileInfo) -> FileInfo:
    """A name is relative to the job's folder, and a node may have a folder of its own."""
    return replace(file, name=submit_path(node, file.name)) if "Iwd" in node.own() else file
