"""Spooled inputs, which are kept until a cluster's last job has left the queue."""

from gridcondor.classad import ClassAd
from gridcondor.engines import StagedCluster
from gridcondor.engines.embedded._tables import JobTables
from gridcondor.engines.files import JobFiles
from gridcondor.messages.common import FileInfo
from gridcondor.transfer import OWN_ACCOUNT, as_user, inlined, plan_inputs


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

    async def spooled_inputs(self, job: ClassAd) -> tuple[FileInfo, ...]:
        """Raises TransferError."""
        plan = plan_inputs(job, self._tables.inputs[job.get_int("ClusterId")].seen_by(job))
        sources = (
            await as_user(OWN_ACCOUNT, inlined, [self._source(job, source.file) for source in plan])
            if plan
            else ()
        )
        return tuple(source.file for source in sources)
