import json
from typing import TYPE_CHECKING

from gridcondor.classad import from_json_object
from gridcondor.gram import _files
from gridcondor.gram._record import TOPICS, Record
from gridcondor.gram._states import Part
from gridcondor.gram._tables import GramTables
from gridcondor.gram._terms import Terms, name_of
from gridcondor.messages.common import CONDOR, AdText, Chunk, FileInfo, UnknownFile
from gridcondor.messages.gram import (
    CancelManagedJob,
    GramState,
    ManagedJobStatus,
    PartPage,
    PartStatus,
    QueryManagedJob,
    ReleaseManagedJob,
)
from gridcondor.messages.scheduler import MAX_REASON_CHARACTERS, Files, ListJobFiles, ReadJobFile
from gridcondor.transfer import TransferError, as_user, read_chunk
from gridcontainer.hosting import Service, bounded_wait, operation, service_data
from gridcontainer.security import Caller, Level
from gridcontainer.soap import Fault, InvalidRequest, NotAuthorized

if TYPE_CHECKING:
    from gridcondor.gram._factory import ManagedJobFactory


class ManagedJob(Service):
    interface = CONDOR["ManagedJob"]
    topics = TOPICS

    def __init__(
        self, factory: "ManagedJobFactory", tables: GramTables, job_id: str, terms: Terms, parts: list[Part]
    ) -> None:
        super().__init__(factory.container, f"ManagedJob/{job_id}", factory)
        self._factory = factory
        self.record = Record(self, tables, terms, parts, lambda: factory.job_changed(self))

    @property
    def owner(self) -> str | None:
        """Known before it is listed, for the subscription that comes with its creation."""
        name = self.record.terms.owner
        return None if name == self.container.own_caller.name else name

    @operation(Level.READ)
    async def query_managed_job(self, request: QueryManagedJob, caller: Caller) -> PartPage:
        record, after = self.record, request.after
        await record.changed.until(
            lambda: record.version > after or record.state.has_ended or record.discarded,
            bounded_wait(request.wait),
        )
        changed = tuple(record.status_of(part) for part in record.parts if part.version > after)
        return PartPage(record.status(), changed, record.version)

    @operation(Level.WRITE)
    async def release_managed_job(self, request: ReleaseManagedJob, caller: Caller) -> ManagedJobStatus:
        if caller.identity.limited:
            raise NotAuthorized("a limited proxy may move files, but not start jobs")
        for part in self._parts(request.parts):
            part.holds = []
            self.record.save(part)
        return self.record.status()

    @operation(Level.WRITE)
    async def cancel_managed_job(self, request: CancelManagedJob, caller: Caller) -> ManagedJobStatus:
        if len(reason := request.reason or f"cancelled by {caller.name}") > MAX_REASON_CHARACTERS:
            raise InvalidRequest(f"the reason is past the limit of {MAX_REASON_CHARACTERS:,} characters")
        self.record.cancel(reason, self._parts(request.parts))
        return self.record.status()

    def _parts(self, numbers: tuple[int, ...]) -> list[Part]:
        parts = self.record.parts
        if unknown := [number for number in numbers if not 0 <= number < len(parts)]:
            raise InvalidRequest(f"there is no part {unknown[0]}: the parts are from 0 to {len(parts) - 1}")
        return [parts[number] for number in set(numbers)] or parts

    @operation(Level.READ)
    async def list_job_files(self, request: ListJobFiles, caller: Caller) -> Files:
        terms = self.record.terms
        try:
            found = await as_user(terms.account(self.container), _files.files_in, f"{terms.root}/kept")
        except (OSError, ValueError) as error:
            raise Fault(TransferError.wrap("cannot list the outputs", error).message) from None
        return Files(tuple(FileInfo(name_of(one.name), one.size, None, one.executable) for one in found))

    @operation(Level.READ)
    async def read_job_file(self, request: ReadJobFile, caller: Caller) -> Chunk:
        if (terms := self.record.terms).folder:
            raise UnknownFile(f"no outputs are kept here, since they go to {terms.folder}")
        path = terms.kept(request.name)
        return await as_user(terms.account(self.container), read_chunk, path, request.offset, request.length)

    @service_data
    def state(self, caller: Caller) -> GramState:
        return self.record.state

    @service_data
    def holding(self, caller: Caller) -> bool:
        return self.record.holding

    @service_data
    def managed_job_status(self, caller: Caller) -> ManagedJobStatus:
        return self.record.status()

    @service_data
    def job_parts(self, caller: Caller) -> tuple[PartStatus, ...]:
        return tuple(map(self.record.status_of, self.record.parts))

    @service_data
    def job_descriptions(self, caller: Caller) -> tuple[AdText, ...]:
        texts = self.record.tables.receipt(self.record.id).descriptions
        return tuple(from_json_object(json.loads(text)) for text in texts)

    async def destroy(self) -> None:
        if not (record := self.record).state.has_ended:
            self.container.lifetimes.outlive(self.path)
            record.cancel("its ManagedJob was destroyed")
            await record.changed.until(lambda: record.state.has_ended or record.discarded)
        await self._factory.discard(self)
