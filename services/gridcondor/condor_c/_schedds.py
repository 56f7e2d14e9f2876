"""Jobs for a real HTCondor schedd.

Each call to it is a process in the owner's account, so HTCondor knows the owner as it would their
`condor_submit`, and its library touches no file that they could not. A job carries its attempt's id, by which
a submission that may have got through is found.
"""

import hashlib
import importlib.util
import json
import os
import re
import secrets
import stat
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from gridcondor.classad import ClassAd, parse_expr
from gridcondor.condor_c._ads import ATTEMPT, FOLLOWED, forwarded, is_spooling, outcome_of, status_of, unheard
from gridcondor.condor_c._containers import ContainerManager
from gridcondor.condor_c._files import side_by_side, travels_with_files
from gridcondor.engines import StagedCluster
from gridcondor.engines.htcondor import readable, translated
from gridcondor.jobmanagers import (
    GridJob,
    JobManager,
    Offer,
    Refused,
    Resource,
    Setup,
    State,
    Status,
    Unreachable,
)
from gridcondor.jobmanagers.remote import CREDENTIAL_FILES, container_url, site_credentials
from gridcondor.messages.common import Chunk, FileInfo, HoldCode, JobStatus, ReadFile
from gridcondor.messages.execution import Ending, Outcome
from gridcondor.starter import ScratchRoot
from gridcondor.transfer import Source, check_relative, read_chunk, receive, submit_path
from gridcontainer.events import Outside
from gridcontainer.soap import InvalidRequest
from gridinput.text import python_for_paths

_CALL_SECONDS, _TRANSFER_SECONDS = 60, 3600
_SPOOLING_SECONDS = 10  # A schedd lets a job go a second after it has taken the inputs.
_PROXY = "_condor_x509_proxy"
_UNTIL_FORGOTTEN = parse_expr(f"JobStatus == {JobStatus.COMPLETED:d}")
_ADDRESS = re.compile(r"\[([0-9A-Fa-f:.-]+)\][:-]\d|(?<![\w.])(\d+\.\d+\.\d+\.\d+)[:-]\d")


def addresses_in(sinful: str) -> set[str]:
    """All that HTCondor might dial for a daemon: its own addresses, and its broker's."""
    return {six.replace("-", ":") or four for six, four in _ADDRESS.findall(unquote(unquote(sinful)))}


def _names(options: Mapping[str, Any]) -> dict[str, str]:
    names = options.get("names", {})
    if not isinstance(names, dict):
        raise ValueError('names must be a table, as in { "NAME@HOST" = "https://HOST:PORT" }')
    return names


class ScheddManager(JobManager):
    """`condor SCHEDD POOL`. If SCHEDD is a container's address, or stands for one, it is that container."""

    options = ("config", "credentials", "names", "resource")

    def __new__(cls, resource: Resource) -> Any:
        name = "".join(resource.words[:1])
        address = name if "://" in name else _names(resource.setup.options).get(name)
        return ContainerManager(resource, address) if address else super().__new__(cls)

    @classmethod
    def offers(cls, setup: Setup) -> Sequence[Offer]:
        site_credentials(setup.options)
        try:
            for address in _names(setup.options).values():
                container_url(address)
        except Refused as refusal:
            raise ValueError(f"names: {refusal}") from None
        if not isinstance(config := setup.options.get("config", "/"), str) or not os.path.isabs(config):
            raise ValueError("config must be an absolute path")
        if (words := setup.options.get("resource")) is None:
            return ()
        if not isinstance(words, str) or len(words.split()) not in (1, 2):
            raise ValueError('resource must be "SCHEDD POOL"')
        return (Offer("condor", f"condor {words}", ("single", "java", "mpi")),)

    def __init__(self, resource: Resource) -> None:
        super().__init__(resource)
        if len(resource.words) not in (1, 2):
            raise Refused("the condor job manager takes a schedd's name and its pool's collector")
        if importlib.util.find_spec("htcondor2") is None:
            raise Refused("a real schedd needs HTCondor's bindings: install gridcontainer[htcondor]")
        self.where, self._pool = resource.words[0], "".join(resource.words[1:])
        self._permitted = ""  # The schedd's address, once the guard has passed it.
        self._ended: dict[str, ClassAd | None] = {}
        self._spooling_since: dict[str, float] = {}

    # Calling

    def _credential(self, job: GridJob) -> tuple[str, ...]:
        return tuple(name and submit_path(job.ad, name) for name in map(job.ad.get_str, CREDENTIAL_FILES))

    async def _call(self, job: GridJob, name: str, *arguments: object, seconds: float = _CALL_SECONDS) -> Any:
        outside = self.resource.setup.container.shared(Outside)
        try:
            for collector in filter(None, self._pool.split(",")):
                host = re.sub(r"(:\d+)?(\?.*)?$", "", collector.strip("<>")).strip("[]")
                for one in {host, *addresses_in(collector)}:
                    await outside.check_by_lookup(one)
            for _ in range(3):
                reply = await self._run(job, name, arguments, seconds)
                if "moved" not in reply:
                    break
                for address in addresses_in(reply["moved"]) or {reply["moved"].strip("<").partition(":")[0]}:
                    await outside.check_by_lookup(address)
                self._permitted = reply["moved"]
        except InvalidRequest as refusal:
            raise Refused(refusal.description) from None
        if "refused" in reply:
            raise Refused(f"{self.where} refuses: {reply['refused']}", reply.get("code", 0))
        if "result" not in reply:
            raise Unreachable(
                f"{self.where} cannot be reached: {reply.get('unreachable', 'it keeps moving')}"
            )
        return reply["result"]

    async def _run(self, job: GridJob, name: str, arguments: Sequence[object], seconds: float) -> Any:
        resource = self.resource
        token, proxy = self._credential(job)
        order = {"schedd": self.where, "pool": self._pool, "address": self._permitted}
        order |= {"token": token, "proxy": proxy, "call": name}
        config = resource.setup.options.get("config") or os.environ.get("CONDOR_CONFIG")
        home = resource.account.home or ("" if resource.account.ids else os.path.expanduser("~"))
        environment = {
            "PATH": os.defpath,
            "HOME": home or "/",
            **({"CONDOR_CONFIG": config} if config else {}),
        }
        # A file, since a job's ad has secrets and the list of processes is public.
        folder = f"{await resource.folder()}/.command-{secrets.token_hex(8)}"
        await resource.as_user(
            _write, f"{folder}/order", json.dumps({**order, "arguments": arguments}).encode()
        )
        try:
            argv = (*python_for_paths(), "-P", "-m", "gridcondor.bindings.errand", folder)
            done = await resource.run(argv, environment, seconds=seconds)
        finally:
            await resource.as_user(ScratchRoot.remove, folder)
        if done.exit_code:
            raise Unreachable(f"the process that calls HTCondor failed: {done.stderr.strip()[-500:]}")
        return json.loads(done.stdout)

    # A job's course

    async def submit(self, job: GridJob) -> str:
        if (sent := job.notes.get("sent")) and (found := await self._call(job, "find", job.attempt)):
            return str(found)
        ad = forwarded(job.ad, job.attempt, self.resource.scheduler)
        if ad.get_bool("AtMostOnce"):
            raise Refused("at_most_once: HTCondor runs an evicted job again, whatever it asks")
        folder, spooled = f"{await self.resource.folder()}/{job.attempt}", travels_with_files(job.ad)
        await job.note(folder=folder, files=spooled)
        ad["LeaveJobInQueue"] = _UNTIL_FORGOTTEN
        if job.proxy:
            await self.resource.as_user(_write, f"{folder}/{_PROXY}", job.proxy)
            ad["x509userproxy"] = f"{folder}/{_PROXY}"
        sandboxes = [await self._lay_out(job, ad, f"{folder}/inputs")] if spooled else []
        cluster = translated(
            StagedCluster(0, ad, spooled, jobs=[ClassAd(parent=ad)]), ClassAd(), sandboxes, gated=False
        )
        await job.note(sent=True)
        try:
            job_id = await self._call(job, "submit", job.attempt, cluster, seconds=_TRANSFER_SECONDS)
        except Refused:
            await job.note(sent=bool(sent))
            raise
        await self.resource.as_user(ScratchRoot.remove, f"{folder}/inputs")
        return str(job_id)

    async def _lay_out(self, job: GridJob, ad: ClassAd, folder: str) -> ClassAd:
        files = await job.inputs()
        await self.resource.as_user(_make_anew, folder)
        targets = [Source(f"{folder}/{file.name}", file) for file in files]
        if problem := await receive(self.resource.account, targets, job.read_input, durable=False):
            raise Refused(problem.message, HoldCode.TRANSFER_INPUT, problem.code)
        return side_by_side(ad, files, folder)

    async def poll(self, jobs: Sequence[GridJob]) -> Mapping[str, Status]:
        statuses: dict[str, Status] = {}
        failures = []
        for credential in (credentials := set(map(self._credential, jobs))):
            some = [job for job in jobs if self._credential(job) == credential]
            try:
                texts = await self._call(some[0], "describe", {job.attempt: job.id for job in some}, FOLLOWED)
            except (Refused, Unreachable) as error:
                failures.append(error)
                statuses |= unheard(some, error)
                continue
            found = {(ad := readable(text)).get_str(ATTEMPT): ad for text in texts}
            for job in some:
                statuses[job.attempt] = status_of(found.get(job.attempt))
                if statuses[job.attempt].state is State.ENDED:
                    self._ended[job.attempt] = found.get(job.attempt)
                elif is_spooling(found[job.attempt]):
                    await self._unless_just_spooled(job)
        if failures and len(failures) == len(credentials):
            raise failures[0]
        return statuses

    async def _unless_just_spooled(self, job: GridJob) -> None:
        """A schedd that is killed after it has acknowledged the inputs holds their job for ever."""
        now = time.monotonic()
        if now - self._spooling_since.setdefault(job.attempt, now) > _SPOOLING_SECONDS:
            await self._call(job, "abandon", job.attempt)

    async def collect(self, job: GridJob) -> Outcome:
        outcome = outcome_of(self._ended[job.attempt], self.where)
        if outcome.ending is not Ending.EXITED or not job.notes["files"]:
            return outcome
        await self.resource.as_user(_make_anew, folder := self._outputs(job))
        await self._call(job, "retrieve", job.id, os.path.dirname(folder), seconds=_TRANSFER_SECONDS)
        return replace(outcome, outputs=tuple(await self.resource.as_user(_files_in, folder)))

    def _outputs(self, job: GridJob) -> str:
        return f"{job.notes['folder']}/{job.id}"

    async def read_output(self, job: GridJob, request: ReadFile) -> Chunk:
        check_relative(request.name)
        path = f"{self._outputs(job)}/{request.name}"
        return await self.resource.as_user(read_chunk, path, request.offset, request.length)

    async def refresh(self, job: GridJob) -> None:
        if job.proxy:
            await self.resource.as_user(_write, path := f"{job.notes['folder']}/{_PROXY}", job.proxy)
            if job.notes["files"]:
                await self._call(job, "refresh", job.id, path)

    async def cancel(self, job: GridJob) -> None:
        try:
            if job.notes.get("sent"):
                await self._call(job, "let_go", job.attempt)
        except Refused as refusal:  # It may be running, so its job must not be free to run again.
            raise Unreachable(str(refusal)) from None

    async def forget(self, job: GridJob) -> None:
        await self.cancel(job)
        self._ended.pop(job.attempt, None)
        self._spooling_since.pop(job.attempt, None)
        if "folder" in job.notes:
            await self.resource.as_user(ScratchRoot.remove, job.notes["folder"])


def _write(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with open(os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content)
    os.replace(f"{path}.new", path)


def _make_anew(folder: str) -> None:
    ScratchRoot.remove(folder)
    os.makedirs(folder, 0o700)


def _files_in(folder: str) -> list[FileInfo]:
    files = []
    for parent, folders, names in os.walk(folder):
        for path in (f"{parent}/{name}" for name in sorted((*folders, *names))):
            status, name = os.lstat(path), os.path.relpath(path, folder)
            if stat.S_ISDIR(status.st_mode):
                files.append(FileInfo(name, directory=True))
            elif stat.S_ISREG(status.st_mode) and name != _PROXY:
                with open(path, "rb") as file:
                    checksum = hashlib.file_digest(file, "sha256").hexdigest()
                files.append(FileInfo(name, status.st_size, checksum, bool(status.st_mode & stat.S_IXUSR)))
    return files
