"""Getting a DAG ready to run: from its owner's files or from the store, to its workflow."""

import asyncio
from dataclasses import replace

from gridcondor.dagman import _files
from gridcondor.dagman._board import first_runs
from gridcondor.dagman._record import Record
from gridcondor.dagman._terms import Terms
from gridcondor.dagman._workflow import Workflow
from gridcondor.languages import InputError
from gridcondor.languages.dag import Dag
from gridcondor.languages.host import HostError
from gridcondor.messages.common import InvalidJob
from gridcondor.transfer import TransferError, as_user
from gridcondor.workflow import last_rescue_file, load_dag, retire_rescue_files
from gridcontainer.hosting import Container, computed, sliced
from gridcontainer.soap import Fault
from gridinput.limits import already_accepted

MAX_FILES_BYTES = 256 * 2**20  # Of a DAG's own files together.


async def read_anew(container: Container, terms: Terms) -> tuple[Terms, Dag, dict[str, bytes]]:
    """Its files are read as their owner, for a thread that parses them here. Raises InvalidJob."""
    account, loop, files = terms.account(container), asyncio.get_running_loop(), dict[str, bytes]()
    total = 0

    def read(name: str) -> bytes:
        nonlocal total
        if name in files:
            return files[name]
        reading = as_user(account, _files.read_source, terms.path(name))
        try:
            files[name] = asyncio.run_coroutine_threadsafe(reading, loop).result()
        except (OSError, ValueError, Fault) as error:
            raise HostError(TransferError.wrap("", error).message.removeprefix(": ")) from None
        if (total := total + len(files[name])) > MAX_FILES_BYTES:
            raise HostError(f"the DAG's files are past the limit of {MAX_FILES_BYTES:,} bytes")
        return files[name]

    rescue = None if terms.force else await as_user(account, last_rescue_file, terms.folder, terms.file)
    try:
        dag = await computed(load_dag, terms.file, read, terms.environment, terms.knobs, rescue)
    except InputError as error:
        raise InvalidJob(str(error)) from None
    return replace(terms, resumed_from=rescue if dag.knobs.auto_rescue else None), dag, files


async def set_rescue_files_aside(container: Container, terms: Terms) -> None:
    try:
        await as_user(terms.account(container), retire_rescue_files, terms.folder, terms.file)
    except OSError as error:
        raise InvalidJob(f"cannot set the rescue files of {terms.file} aside: {error.strerror}") from None


async def read_again(record: Record) -> Dag:
    terms, files = record.terms, record.tables.files(record.id)

    def read(name: str) -> bytes:
        if name not in files:
            raise HostError("it was not there when the DAG started")
        return files[name]

    with already_accepted():
        return await computed(load_dag, terms.file, read, terms.environment, terms.knobs, terms.resumed_from)


async def workflow_of(record: Record, dag: Dag) -> Workflow:
    runs, unstored = await computed(first_runs, dag), set(range(len(dag.nodes)))
    async for number, run in sliced(record.tables.runs(record.id)):
        runs[number] = run
        unstored.discard(number)
    workflow = await computed(Workflow, dag, runs, record.progress.course)
    workflow.board.changed = dict.fromkeys((*sorted(unstored), *workflow.board.changed))
    return workflow
