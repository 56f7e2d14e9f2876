"""From a request to a plan: its descriptions, where each goes, and what its submitter is told."""

import functools
import os
import posixpath
import pwd
import secrets
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace

from gridcondor.classad import ClassAd
from gridcondor.common.queueing import pairs
from gridcondor.common.site_universes import asking_the_pool
from gridcondor.gram import _files
from gridcondor.gram._managers import Managers, Route
from gridcondor.gram._queueing import ads_of, heed_hold, is_submit_file
from gridcondor.gram._record import Record
from gridcondor.gram._settings import GramSettings
from gridcondor.gram._states import Part
from gridcondor.gram._terms import Order, Receipt, Terms
from gridcondor.gram._transfers import Transfers
from gridcondor.languages import InputError, InputWarning, Place, excerpt
from gridcondor.languages.gram import (
    CLIENT,
    JobDescription,
    JobRequest,
    Site,
    impossible_transfers,
    is_within,
    read_request,
    scheme_of,
    understood,
)
from gridcondor.messages.common import InvalidJob, ad_to_text
from gridcondor.messages.gram import CreateManagedJob, GramState
from gridcondor.spool import accept
from gridcondor.starter import NoProxy
from gridcondor.transfer import as_user
from gridcontainer.hosting import Container, Quota, computed
from gridcontainer.security import Caller, account_name
from gridcontainer.soap import InvalidRequest, LimitExceeded
from gridinput.limits import already_accepted

MAX_FILES = 100_000
MAX_WARNINGS = 200


@dataclass
class Plan:
    terms: Terms
    order: Order
    jobs: tuple[JobDescription, ...]
    parts: list[Part]
    receipt: Receipt
    ads: dict[int, list[ClassAd]]  # By part, as far as they have been made.


def _read(terms: Terms, order: Order) -> JobRequest:
    site = Site(terms.session, order.home, order.user, terms.folder)
    return read_request(
        order.text, source=order.source, site=site, variables=order.variables, overrides=order.overrides
    )


async def read_again(record: Record) -> Plan:
    terms, order = record.terms, record.tables.order(record.id)
    try:
        with already_accepted():
            jobs = (await computed(_read, terms, order)).jobs
    except InputError as error:
        record.cancel(f"this version of the container no longer takes the request: {error}")
        jobs = (JobDescription(Place(error.source, error.line), "/", terms.session),) * len(record.parts)
    return Plan(terms, order, jobs, record.parts, record.tables.receipt(record.id), {})


class Reading:
    def __init__(
        self, container: Container, settings: GramSettings, managers: Managers, transfers: Transfers
    ) -> None:
        self._container, self._settings = container, settings
        self._managers, self._transfers = managers, transfers
        self._obstacles: list[InputError] = []
        self._warnings: list[InputWarning] = []

    async def plan(self, request: CreateManagedJob, caller: Caller) -> Plan:
        """Raises a Fault. For a dry run, what this site alone has against the request is a warning."""
        terms, order = await self._settle(request, caller)
        methods, universes = await self._transfers.methods(), asking_the_pool(self._container)

        def draft() -> tuple[JobRequest, Plan]:
            read = _read(terms, order)
            self._obstacles += impossible_transfers(read, methods)
            parts = [self._part(terms, *one, request) for one in enumerate(read.jobs)]
            ads = self._ads(terms, read, parts, universes)
            receipt = Receipt(list(map(_described, read.jobs, parts)), [])
            return read, Plan(terms, order, read.jobs, parts, receipt, ads)

        try:
            read, plan = await computed(draft)
        except InputError as error:
            raise InvalidJob(str(error)) from None
        await self._try_credentials(plan)
        if terms.folder or not request.dry_run:
            await self._look_for_inputs(terms, order, read)
        if self._obstacles and not request.dry_run:
            raise InvalidJob(str(self._obstacles[0]))
        objections = (InputWarning(one.source, one.line, one.cause) for one in self._obstacles)
        warnings = list(dict.fromkeys(map(str, (*objections, *read.warnings, *self._warnings))))
        plan.receipt.warnings = warnings[:MAX_WARNINGS]
        return plan

    async def _settle(self, request: CreateManagedJob, caller: Caller) -> tuple[Terms, Order]:
        if request.folder is not None and (request.files or not request.folder.startswith("/")):
            raise InvalidRequest("give either the submitter's files or the absolute path of their folder")
        if len(request.files) > MAX_FILES:
            raise LimitExceeded(f"the request is past the limit of {MAX_FILES:,} files")
        if any(
            not name or "\0" in name for name in (request.folder or "/", *(one.name for one in request.files))
        ):
            raise InvalidRequest("the name of a file is empty, or holds a NUL")
        root = f"{self._settings.sessions.rstrip('/')}/gridcontainer-job-{secrets.token_hex(12)}"
        terms = Terms(caller.name, caller.identity.record(), root, request.folder)
        account = terms.account(self._container)
        files = (
            []
            if request.dry_run
            else await accept(
                self._container, terms.user, Quota.of(self._container.settings, caller), request.files
            )
        )
        return terms, Order(
            request.text,
            request.source or "text",
            account.home or os.path.expanduser("~"),
            _name_of(account.ids[0]) if account.ids else account_name(),
            pairs(request.variables, "variable"),
            pairs(request.overrides, "override"),
            list(map(asdict, files)),
        )

    def _part(self, terms: Terms, number: int, job: JobDescription, request: CreateManagedJob) -> Part:
        try:
            route = self._managers.route(job, request.manager)
        except InputError as error:
            self._obstacles.append(error)
            route = Route(job.manager or "", None)
        holds = {job.hold_state, GramState.PENDING.value if request.hold else None}
        part = Part(number, *route, job.name, None, job.service, job.restarts, sorted(filter(None, holds)))
        if named := job.credential or request.credential:
            part.credential = self._handle_of(named)
        self._warnings += (InputWarning(*job.place, text) for text in self._cautions(terms, job, part))
        return part

    async def _try_credentials(self, plan: Plan) -> None:
        for part, job in zip(plan.parts, plan.jobs, strict=True):
            try:
                if part.credential:
                    await self._transfers.proxy(plan.terms.user, part.credential)
            except NoProxy as problem:
                self._obstacles.append(job.place.error(str(problem)))

    def _handle_of(self, credential: str) -> str:
        """It may be named by its address."""
        _, found, path = credential.partition("/services/")
        return self._container.handle(path) if found and scheme_of(credential) != "gsh" else credential

    def _cautions(self, terms: Terms, job: JobDescription, part: Part) -> Iterator[str]:
        if part.credential and self._container.engine == "htcondor":
            yield "the credential is used for staging, and HTCondor does not give it to the job"
        if job.needs.cpu_seconds and part.grid_resource:
            yield f"the limit on CPU time holds only if {part.manager} measures that while the job runs"
        if job.contact and not job.portable:
            yield f"{excerpt(job.contact)} runs the job in its directory, and so must share that disk"
        if is_submit_file(job) and (job.arguments or job.stdin or job.stdout or job.stderr):
            yield "arguments, stdin, stdout and stderr have no effect: the submit file has its own"
        if job.native and is_within(job.directory, terms.session) and not (job.stage_out or job.streams_to):
            yield "nothing comes back from the script's new folder; name its outputs in stageout"

    def _ads(
        self, terms: Terms, request: JobRequest, parts: list[Part], universes: Callable[[], set[str]]
    ) -> dict[int, list[ClassAd]]:
        ads, universes = {}, functools.cache(universes)
        for part, job in zip(parts, request.jobs, strict=True):
            if not is_submit_file(job):
                ads[part.number] = ads_of(self._container, terms, part, job, universes)
                heed_hold(part, ads[part.number])
        return ads

    async def _look_for_inputs(self, terms: Terms, order: Order, request: JobRequest) -> None:
        """Those of the submitter's. One who holds the job before StageIn may yet make theirs."""
        wanted = {
            terms.sent(one.source.removeprefix(CLIENT)).rstrip("/"): one
            for job in request.jobs
            for one in (*job.stage_in, *job.codebases)
            if one.source.startswith(CLIENT)
            and not (terms.folder and job.hold_state == GramState.STAGE_IN.value)
        }
        if not wanted:
            return
        if terms.folder:
            missing = await as_user(terms.account(self._container), _files.absent, list(wanted))
        else:
            sent = {path for file in order.files for path in _and_above(terms.sent(file["name"]), terms.root)}
            missing = [path for path in wanted if posixpath.normpath(path) not in sent]
        for one in map(wanted.get, missing):
            if one:
                where = f"in {terms.folder}" if terms.folder else "among the files that were sent"
                name = excerpt(one.source.removeprefix(CLIENT))
                self._obstacles.append(one.place.error(f"{one.element}: there is no {name} {where}"))


def _and_above(path: str, root: str) -> Iterator[str]:
    path = posixpath.normpath(path)
    while is_within(path, root):
        yield path
        path = posixpath.dirname(path)


def _described(job: JobDescription, part: Part) -> str:
    return ad_to_text(understood(replace(job, manager=job.manager if job.contact else part.manager)))


def _name_of(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
