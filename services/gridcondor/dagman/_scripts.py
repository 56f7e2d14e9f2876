"""PRE, POST and HOLD scripts. The runner keeps them as it does jobs, so they outlive the container."""

import asyncio
import contextlib
import os
import signal
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from gridcondor.common.following import JOB_REMOVED
from gridcondor.common.shared_runner import SharedRunner
from gridcondor.dagman import _files
from gridcondor.dagman._facts import RunScript
from gridcondor.dagman._terms import Terms
from gridcondor.dagman._workflow import Workflow
from gridcondor.languages import excerpt
from gridcondor.languages.dag import NodeState
from gridcondor.runner import Exit, Runner, RunnerError, Spawn, SpawnFailure
from gridcondor.transfer import append_logs, as_user
from gridcontainer.hosting import Container
from gridcontainer.soap import Fault

_DYING_SECONDS = 5


class ScriptResult(NamedTuple):
    returned: int | None  # None if it must run again.
    problem: str = ""
    output: str = ""


def words_of(order: RunScript, workflow: Workflow, dag_cluster: int) -> tuple[str, ...]:
    node, board = order.node, workflow.board
    run = board.runs[node.number]
    exits = [code for code in run.codes if code > JOB_REMOVED + 1]
    counts = sorted(Counter(exits).items())
    values = {
        **dict.fromkeys(("NODE", "JOB"), node.name),
        "RETRY": run.retry,
        "MAX_RETRIES": node.retries,
        "DAG_STATUS": int(workflow.course.status),
        "DAGID": dag_cluster,
        "NODE_COUNT": board.total,
        "QUEUED_COUNT": board.counts[NodeState.SUBMITTED],
        "DONE_COUNT": board.counts[NodeState.DONE],
        "FAILED_COUNT": board.counts[NodeState.ERROR],
        "FUTILE_COUNT": board.counts[NodeState.FUTILE],
        "JOBID": f"{run.cluster}.{run.count - 1}" if run.cluster else "-1.-1",
        "CLUSTERID": run.cluster or -1,
        "JOB_COUNT": run.count,
        "JOB_ABORT_COUNT": run.codes.count(JOB_REMOVED),
        "SUCCESS": not run.returned,
        "RETURN": run.returned or 0,
        "PRE_SCRIPT_RETURN": run.pre_returned,
        "EXIT_CODES": ",".join(str(code) for code, _ in counts),
        "EXIT_CODE_COUNTS": ",".join(f"{code}:{count}" for code, count in counts),
        "EXIT_CODE_LIST": ",".join(
            "" if code == JOB_REMOVED else str(code) for code in run.codes if run.count
        ),
    }
    return tuple(str(values[word[1:].upper()]) if word[0] == "$" else word for word in order.script.words)


class Scripts:
    def __init__(self, container: Container, dag_id: str, terms: Terms, warn: Callable[[str], None]) -> None:
        self._container, self._terms, self._warn = container, terms, warn
        self._prefix = f"dag:{dag_id}:"  # No Starter's id has a colon.
        self._runner: Runner | None = None

    async def _connected(self) -> Runner:
        self._runner = self._runner or await self._container.shared(SharedRunner).take(self._prefix)
        return self._runner

    def _name(self, order: RunScript) -> str:
        return f"{self._prefix}{order.node.number}:{order.script.type}:{order.serial}"

    def _output_of(self, name: str) -> str:
        return self._terms.path(os.path.dirname(self._terms.file), f".gridcontainer-{name.replace(':', '-')}")

    async def run(
        self, order: RunScript, words: tuple[str, ...], environment: dict[str, str]
    ) -> ScriptResult:
        script, name = order.script, self._name(order)
        folder, output = self._terms.path(order.node.folder), self._output_of(name)
        streams = [output if script.debug_streams in (one, "ALL") else None for one in ("STDOUT", "STDERR")]
        try:
            runner, account = await self._connected(), self._terms.account(self._container)
            program, environment = os.path.join(folder, words[0]), {**environment, "PWD": folder}
            spawn = Spawn(
                name, program, words, environment, folder, None, streams[0], streams[1], account=account.ids
            )
            answer = await runner.start(spawn)
            ending = answer if isinstance(answer, SpawnFailure) else await runner.wait(name)
            printed = (await as_user(account, _files.take_output, output)).decode(errors="replace")
            if script.debug_file and isinstance(ending, Exit):
                entry = _debug_entry(order, words, ending, printed)
                entries = {os.path.join(folder, script.debug_file): [entry]}
                for problem in (await as_user(account, append_logs, entries, False)).values():
                    self._warn(problem.message)
        except KeyError:  # It has been stopped and forgotten.
            return ScriptResult(None)
        except (Fault, RunnerError) as error:
            return ScriptResult(1, f"its {script.type} script could not be run: {error}")
        return _result(order, ending, printed)

    def forget(self, order: RunScript) -> None:
        """Once its result is stored."""
        if self._runner and self._runner.has_ended(name := self._name(order)):
            self._runner.acknowledge(name)

    async def stop_all(self, *, forget: bool) -> None:
        async def stop(runner: Runner, name: str) -> None:
            runner.stop(name, signal.SIGTERM, _DYING_SECONDS)
            with contextlib.suppress(KeyError, Fault):
                await runner.wait(name)
                if forget:
                    runner.acknowledge(name)
                    await as_user(
                        self._terms.account(self._container), _files.take_output, self._output_of(name)
                    )

        with contextlib.suppress(RunnerError):
            (runner := await self._connected()).take_stock()
            await asyncio.gather(
                *(stop(runner, one) for one in runner.recovered if one.startswith(self._prefix))
            )

    async def close(self) -> None:
        self._runner = None
        await self._container.shared(SharedRunner).leave(self._prefix)


def _result(order: RunScript, ending: Exit | SpawnFailure, printed: str) -> ScriptResult:
    script = f"its {order.script.type} script"
    if isinstance(ending, SpawnFailure):
        return ScriptResult(1, f"{script} could not be run: {ending.path}: {ending.message}")
    if ending.lost or ending.signalled_by_us:
        return ScriptResult(None)
    if not (returned := -ending.signal if ending.signal else ending.exit_code or 0):
        return ScriptResult(0, "", printed)
    last = excerpt(printed.strip().rpartition("\n")[2])
    return ScriptResult(
        returned, f"{script} {how_it_ended(returned)}" + (f" ({last})" if last else ""), printed
    )


def how_it_ended(returned: int) -> str:
    return f"was killed by signal {-returned}" if returned < 0 else f"exited with {returned}"


def _debug_entry(order: RunScript, words: tuple[str, ...], exit: Exit, printed: str) -> str:
    ending = f"Signal={exit.signal}" if exit.signal else f"ExitCode={exit.exit_code}"
    heading = f"Node={order.node.name} Type={order.script.type} {ending} Completion={int(time.time())}"
    return f"*** {heading} Cmd='{' '.join(words)}'\n{printed}"
