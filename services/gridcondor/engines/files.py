"""Where a job's files are: in its owner's folders or, if it is spooled, in the container's home."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from gridcondor.accounts import Accounts
from gridcondor.classad import ClassAd
from gridcondor.common.job_ids import JobId
from gridcondor.engines.tables import AdTables
from gridcondor.messages.common import FileInfo, UnknownFile
from gridcondor.spool import ContentStore, Manifest, Spool
from gridcondor.transfer import (
    OWN_ACCOUNT,
    Account,
    Source,
    as_they_are,
    as_user,
    standard_stream,
    submit_path,
)
from gridcontainer.hosting import Container

# All that the path of a job's log depends on.
LOG_KEYS = ("userlog", "iwd", "spooled", "clusterid")


class JobFiles:
    def __init__(self, container: Container, tables: AdTables, spool: Spool | None = None) -> None:
        self._tables, self._spool = tables, spool or container.shared(Spool)
        self._accounts = container.shared(Accounts)
        self.logs = container.home.path / f"{tables.prefix}job-logs"

    def account(self, job: ClassAd) -> Account:
        """Who touches the job's files. The user chooses every path, unless the job is spooled."""
        return OWN_ACCOUNT if job.get_bool("Spooled") else self._accounts.account_of(job)

    def content(self, job: ClassAd) -> ContentStore:
        return self._spool.of(job.get_str("User"))

    def log_path(self, job: ClassAd) -> str | None:
        if (name := standard_stream(job, "UserLog")) is None:
            return None
        path = submit_path(job, name)
        if not job.get_bool("Spooled"):
            return path
        digest = hashlib.sha256(path.encode(errors="replace")).hexdigest()
        return f"{self.logs}/{job.get_int('ClusterId')}-{digest[:16]}"

    async def take_outputs(self, job: ClassAd, outputs: Sequence[FileInfo]) -> Manifest:
        return Manifest(await self.content(job).take(outputs) if job.get_bool("Spooled") else outputs)

    def record_outputs(self, job_id: JobId, job: ClassAd, outputs: Manifest) -> None:
        self._tables.set_outputs(job_id, outputs)
        if job.get_bool("Spooled"):
            self.content(job).hold(self.holder(job_id), outputs.checksums())

    def holder(self, job_id: JobId) -> str:
        """The name under which the spool keeps its outputs."""
        return f"{self._tables.prefix}outputs {job_id}"

    async def listing(self, job_id: JobId) -> list[FileInfo]:
        job = self._tables.ads[job_id]
        sources = {file.name: self._source(job, file) for file in self._tables.outputs[job_id]}
        found = await self._present(job, [*(self._written_in_place(job) | sources).values()])
        return [source.file for source in found]

    async def find(self, job_id: JobId, name: str) -> tuple[Account, Source]:
        job = self._tables.ads[job_id]
        file = self._tables.outputs[job_id].get(name)
        source = self._source(job, file) if file else self._written_in_place(job).get(name)
        found = await self._present(job, [source]) if source else []
        if not found or found[0].file.directory:
            raise UnknownFile(f"job {job_id} has no file {name}; listJobFiles names those that it has")
        return self.account(job), found[0]

    async def _present(self, job: ClassAd, sources: list[Source]) -> list[Source]:
        found = await as_user(self.account(job), as_they_are, sources)
        if job.get_bool("Spooled"):
            return found
        return [Source(path, replace(file, sha256=None)) for path, file in found]  # It would become a header.

    def _source(self, job: ClassAd, file: FileInfo) -> Source:
        if not job.get_bool("Spooled"):
            return Source(submit_path(job, file.name), replace(file, sha256=None))
        return Source(self.content(job).path(file.sha256) if file.sha256 else "", file)

    def _written_in_place(self, job: ClassAd) -> dict[str, Source]:
        paths = {}
        if not job.get_bool("Spooled") and job.get_int("NumJobStarts"):
            for stream in ("Out", "Err"):
                if name := standard_stream(job, f"MATCH_EXP_{stream}") or standard_stream(job, stream):
                    paths[name] = submit_path(job, name)
        if log := self.log_path(job):
            paths[job.get_str("UserLog")] = log
        return {name: Source(path, FileInfo(name)) for name, path in paths.items()}
