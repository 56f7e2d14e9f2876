"""Spooled inputs, which are kept until a cluster's last job has left the queue."""

from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.common.parallel import is_parallel
from gridcondor.engines import StagedCluster
from gridcondor.engines.embedded._gang_rules import node_ads
from gridcondor.engines.embedded._tables import JobTables
from gridcondor.engines.files import JobFiles
from gridcondor.messages.common import FileInfo
from gridcondor.spool import Manifest
from gridcondor.transfer import OWN_ACCOUNT, Source, as_user, inlined, plan_inputs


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
            outputs = Manifest([*self._tables.outputs[job_id], *outputs])
        super().record_outputs(job_id, job, outputs)

    def _written_in_place(self, job: ClassAd) -> dict[str, Source]:
        if not is_parallel(job):
            return super()._written_in_place(job)
        cluster, proc = job.get_int("ClusterId"), job.get_int("ProcId")
        jobs = filter(is_parallel, (self._tables.ads[JobId(cluster, one)] for one in range(proc + 1)))
        sources: dict[str, Source] = {}
        for node in node_ads(list(jobs)):
            if node["ProcId"] == proc:
                sources |= super()._written_in_place(node)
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
