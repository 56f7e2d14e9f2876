"""From the text of a submit file to job ads."""

import functools
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from gridcondor.classad import ClassAd
from gridcondor.limits import SUBMIT_JOBS
from gridcondor.machine import ARCH, OPSYS

from .._errors import InputError, InputWarning, Place, Warnings, excerpt
from .._text import BLANKS, name_lookalike
from ..host import Host
from ..macros import MacroReader, Macros, Statement, canonical_name
from ._advice import warn_of_unused_names, warn_of_unused_variables
from ._draft import Draft
from ._plan import Job, Plan, chained_ads, refuse_too_many_attributes
from ._queue import Queue, is_queue, read_queue
from ._steps import is_sought, steps_for

# Past this many, all queue statements are counted before more jobs are made, so that a refusal is quick.
_COUNT_FIRST_ABOVE = 20_000
_COMMAND_LINE = "<command line>"
_NONE: Mapping[str, str] = MappingProxyType({})
_DAG_LINE = re.compile(r"(JOB|PARENT|SUBDAG|SPLICE|VARS|SCRIPT|RETRY|FINAL)\s+\S+\s", re.IGNORECASE)


@dataclass(frozen=True)
class Submission:
    jobs: list[ClassAd]
    """One cluster. Each ad is chained to a parent that holds what they all have in common."""
    warnings: list[InputWarning]
    uses_cluster_id: bool
    """Another cluster id would change more than the ClusterId attribute."""


def expand_submit(
    text: str,
    *,
    source: str,
    host: Host,
    owner: str,
    cluster_id: int = 1,
    variables: Mapping[str, str] = _NONE,
    overrides: Mapping[str, str] = _NONE,
    check_files: bool = True,
    hold: bool = False,
    site_universes: Callable[[], Iterable[str]] = tuple,
) -> Submission:
    """Make all the jobs of a submit file, or raise InputError.

    `variables` are set before the file is read, and `overrides` beat whatever it sets. With `check_files`,
    the executable, the initial folder and the inputs must exist. `site_universes` is asked only if the file
    names a universe that is not built in.
    """
    defaults = _built_in_macros(source, cluster_id, host.now())
    if hold:
        overrides = {**overrides, "hold": "true"}
    macros, warnings = _starting_macros(host, defaults, variables, overrides), Warnings()
    known = functools.cache(lambda: tuple(site_universes()))
    draft = Draft(macros, warnings, is_sought, owner=owner, check_files=check_files, site_universes=known)
    jobs: list[Job] = []
    plan, planned_for, counted, attributes = None, None, False, 0
    for draft.place, queue in _queues(text, source, macros, warnings):
        if not counted and len(jobs) + queue.size > _COUNT_FIRST_ABOVE:
            counted = True
            for _ in _queues(
                text, source, _starting_macros(host, defaults, variables, overrides), Warnings()
            ):
                pass
        for position in _each_job(queue, macros, len(jobs)):
            if position == 0 and plan and planned_for == (len(macros.definitions), queue.variables):
                plan.notice_new_values()
            elif position == 0 or not plan:
                plan = Plan(draft, steps_for(draft, cluster_id))
                planned_for = (len(macros.definitions), queue.variables)
            jobs.append(plan.next_job())
            if position == 0:  # The others will have as many.
                attributes += len(jobs[-1][1]) * queue.size
                refuse_too_many_attributes(attributes, draft.place)
        if queue.size:
            warn_of_unused_variables(draft, queue.variables)
    if jobs:
        warn_of_unused_names(draft, queue.variables)
    else:
        draft.warn(None, "the file queues no jobs")
    return Submission(list(chained_ads(jobs, draft)), warnings.in_file_order(), ".cluster" in macros.used)


def _built_in_macros(source: str, cluster_id: int, now: float) -> dict[str, str]:
    """The counters hide behind names with a dot, since a file may use `Step` or `Row` for its own ends."""
    year, month, day = time.strftime("%Y %m %d", time.localtime(now)).split()
    return {
        ".cluster": str(cluster_id),
        ".process": "0",
        ".row": "0",
        ".step": "0",
        "Cluster": "$(.cluster)",
        "ClusterId": "$(.cluster)",
        "JobListId": "$(.cluster)",
        "Process": "$(.process)",
        "ProcId": "$(.process)",
        "JobId": "$(.cluster).$(.process)",
        "Row": "$(.row)",
        "ItemIndex": "$(.row)",
        "Step": "$(.step)",
        "Node": "$(.node:)",
        "Arch": ARCH,
        "OpSys": OPSYS,
        "IsLinux": str(int(OPSYS == "LINUX")),
        "IsWindows": "0",
        "SUBMIT_FILE": source.replace("$", "$(DOLLAR)"),
        "SUBMIT_TIME": str(int(now)),
        "Year": year,
        "Month": month,
        "Day": day,
        "request_cpus": "$(RequestCpus:)",
        "request_memory": "$(RequestMemory:)",
    }


def _starting_macros(
    host: Host, defaults: Mapping[str, str], variables: Mapping[str, str], overrides: Mapping[str, str]
) -> Macros:
    macros = Macros(host, defaults)
    given = [(macros.define, *pair) for pair in variables.items()]
    given += [(macros.pin, *pair) for pair in overrides.items()]
    for number, (assign, name, value) in enumerate(given, 1):
        place = Place(_COMMAND_LINE, number)
        if "\0" in value:
            raise place.error(f"the value of {excerpt(name)} holds a NUL character")
        assign(canonical_name(name.strip(BLANKS), place), value.strip(BLANKS), place)
    return macros


def _queues(text: str, source: str, macros: Macros, warnings: Warnings) -> Iterator[tuple[Place, Queue]]:
    """Yield each queue statement, with the macros as they stand at its line."""
    reader = MacroReader(macros, warnings)
    total, seen_queue = 0, False
    for statement in reader.read(text, source):
        if not is_queue(statement):
            raise _not_a_statement(statement)
        queue = read_queue(statement, macros, warnings)
        total += queue.size
        if total > SUBMIT_JOBS.value:
            raise statement.place.error(f"{total:,} jobs are more than {SUBMIT_JOBS} for one file")
        seen_queue, reader.last_definition = True, None
        yield statement.place, queue
    if assigned := macros.definitions.get("queue"):
        raise assigned.place.error(f"`queue` takes no =; write `queue {excerpt(assigned.text)}`")
    if not seen_queue:
        end = Place(source, text.rstrip(BLANKS).count("\n") + 1)
        warnings.add(end, "queue", "there is no `queue` statement, so the file makes one job")
        yield end, Queue()
    elif late := reader.last_definition:
        raise late.place.error(f"{late.name} is set after the last `queue`, where no job gets it; move it up")


def _not_a_statement(statement: Statement) -> InputError:
    text = statement.text
    cause = f"'{excerpt(text)}' is neither `NAME = VALUE` nor a `queue` statement"
    if lookalike := name_lookalike(text):
        cause += "; " + lookalike
    elif _DAG_LINE.match(text):
        cause += "; it looks like a line of a DAG file"
    elif found := re.fullmatch(r"([\w+.]+) *[: ] *([^=]+)", text[:200]):
        cause += f"; did you mean `{found[1]} = {excerpt(found[2])}`?"
    return statement.place.error(cause)


def _each_job(queue: Queue, macros: Macros, first_proc_id: int) -> Iterator[int]:
    """Put each job's live values in place, and yield its position within the statement."""
    live = dict.fromkeys(queue.variables, "")
    macros.set_live(live)
    overridden = macros.pinned.intersection(queue.variables)
    position = 0
    for row in queue.rows if queue.count else ():
        live.update(queue.fields(row))
        for key in overridden:
            del live[key]
        live[".row"] = str(row)
        for step in range(queue.count):
            live[".step"] = str(step)
            live[".process"] = str(first_proc_id + position)
            yield position
            position += 1
    macros.set_live({})
