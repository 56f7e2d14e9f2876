"""Getting a DAG ready to run: from a request or from the store, to its terms and its workflow."""

import asyncio
import contextlib
import os
import posixpath
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gridcondor.common.ownership import user_named
from gridcondor.dagman import _files
from gridcondor.dagman._board import first_runs
from gridcondor.dagman._record import Record
from gridcondor.dagman._terms import Terms
from gridcondor.dagman._workflow import Workflow
from gridcondor.languages import InputError
from gridcondor.languages.dag import Dag
from gridcondor.languages.host import HostError
from gridcondor.messages.common import FileInfo, InvalidJob, UnknownFile
from gridcondor.messages.scheduler import ReadUpload
from gridcondor.messages.workflows import StartDag
from gridcondor.spool import SUBMIT_FOLDER, Spool
from gridcondor.transfer import Source, TransferError, as_user, receive
from gridcondor.workflow import last_rescue_file, load_dag
from gridcontainer.hosting import Container, sliced
from gridcontainer.security import Caller
from gridcontainer.settings import BadSetting
from gridcontainer.soap import Fault, InvalidRequest

MAX_FILES_BYTES = 256 * 2**20  # Of a DAG's own files together.


@dataclass(frozen=True)
class DagmanSettings:
    sandboxes: str = field(default_factory=lambda: os.environ.get("TMPDIR") or "/var/tmp")
    keep_days: float = 7

    def __post_init__(self) -> None:
        if not os.path.isabs(self.sandboxes):
            raise BadSetting("sandboxes", "must be an absolute path")
        if not self.keep_days > 0:
            raise BadSetting("keep_days", "must be more than 0")


def _pairs(texts: Sequence[str], what: str) -> dict[str, str]:
    for text in texts:
        if "=" not in text[1:]:
            raise InvalidRequest(f"each {what} must be NAME=VALUE, and {text[:100]!r} is not")
    return {name: value for name, _, value in (text.partition("=") for text in texts)}


def terms_of(request: StartDag, caller: Caller) -> Terms:
    folder = request.folder or (SUBMIT_FOLDER if request.files else "")
    if not folder.startswith("/") or not request.dag_file:
        raise InvalidRequest("give a dagFile, and either its files or the absolute path of its folder")
    return Terms(
        caller.name,
        caller.identity.record(),
        request.dag_file,
        folder,
        {"PATH": os.defpath, **_pairs(request.environments, "environment")},
        _pairs(request.variables, "variable"),
        _pairs(request.overrides, "override"),
        _pairs(request.knobs, "knob"),
        request.fit,
        request.force,
        request.hold,
        request.submission_id,
    )


async def in_sandbox(container: Container, terms: Terms, files: Sequence[FileInfo], parent: str) -> Terms:
    def rooted(name: str) -> str:
        return posixpath.normpath("/" + posixpath.join(terms.folder, name).lstrip("/"))

    account, user = terms.account(container), user_named(terms.owner)
    try:
        files = await container.shared(Spool).of(user).take(files)
        sandbox = await as_user(account, _files.make_sandbox, parent, rooted("."))
    except UnknownFile as fault:
        raise InvalidJob(fault.description) from None
    except OSError as error:
        raise Fault(f"cannot make the DAG's sandbox in {parent}: {error.strerror}") from None
    moved = replace(terms, sandbox=sandbox, folder=(sandbox + rooted(".")).rstrip("/"))
    if terms.file.startswith("/"):
        moved = replace(moved, file=posixpath.relpath(terms.file, terms.folder))
    scheduler, checksums = (
        container.port(container.handle("Scheduler")),
        {one.name: one.sha256 for one in files},
    )
    targets = [Source(sandbox + rooted(file.name), file) for file in files]
    try:
        if problem := await receive(
            account,
            targets,
            lambda name, offset: scheduler.call(ReadUpload(checksums[name] or "", offset, None, user)),
            durable=True,
        ):
            raise InvalidJob(problem.message)
        await as_user(account, _files.mark_sent, [path for path, file in targets if not file.directory])
    except BaseException:
        await remove_sandbox(container, moved)
        raise
    return moved


def _remove(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)


async def remove_sandbox(container: Container, terms: Terms) -> None:
    if terms.sandbox:
        with contextlib.suppress(Fault):
            await as_user(terms.account(container), _remove, terms.sandbox)


async def read_anew(container: Container, terms: Terms) -> tuple[Terms, Dag, dict[str, bytes]]:
    """Its files are read as their owner, for a thread that parses them here. Raises InvalidJob."""
    account, loop, files = terms.account(container), asyncio.get_running_loop(), dict[str, bytes]()

    def read(name: str) -> bytes:
        reading = as_user(account, _files.read_source, terms.path(name))
        try:
            files[name] = asyncio.run_coroutine_threadsafe(reading, loop).result()
        except (OSError, ValueError, Fault) as error:
            raise HostError(TransferError.wrap("", error).message.removeprefix(": ")) from None
        if sum(map(len, files.values())) > MAX_FILES_BYTES:
            raise HostError(f"the DAG's files are past the limit of {MAX_FILES_BYTES:,} bytes")
        return files[name]

    rescue = None if terms.force else await as_user(account, last_rescue_file, terms.folder, terms.file)
    try:
        dag = await asyncio.to_thread(load_dag, terms.file, read, terms.environment, terms.knobs, rescue)
    except InputError as error:
        raise InvalidJob(str(error)) from None
    return replace(terms, resumed_from=rescue if dag.knobs.auto_rescue else None), dag, files


async def read_again(record: Record) -> Dag:
    terms, files = record.terms, record.tables.files(record.id)

    def read(name: str) -> bytes:
        if name not in files:
            raise HostError("it was not there when the DAG started")
        return files[name]

    return await asyncio.to_thread(
        load_dag, terms.file, read, terms.environment, terms.knobs, terms.resumed_from
    )


async def workflow_of(record: Record, dag: Dag) -> Workflow:
    runs, unstored = await asyncio.to_thread(first_runs, dag), set(range(len(dag.nodes)))
    async for number, run in sliced(record.tables.runs(record.id)):
        runs[number] = run
        unstored.discard(number)
    workflow = await asyncio.to_thread(Workflow, dag, runs, record.progress.course)
    workflow.board.changed = dict.fromkeys((*sorted(unstored), *workflow.board.changed))
    return workflow
