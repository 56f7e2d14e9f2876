"""What one job's attributes mean."""

import difflib
import posixpath
import re
from dataclasses import replace
from datetime import datetime
from urllib.parse import urlsplit

from .._errors import excerpt
from .._text import BLANKS, with_lookalike
from ..submit import UNIVERSE_PATTERN
from ._attributes import Attribute, Attributes, key_of, spelled
from ._description import CLIENT, JobDescription, Site, Transfer, is_within, scheme_of
from ._files import Files
from ._needs import needs_in

MAX_COUNT = 100_000
HOLD_STATES = ("StageIn", "Pending", "StageOut", "CleanUp")
PLAIN_TYPES = ("multiple", "single", "mpi")

_WITH_SCRIPTS = ("condor", "slurm", "pbs", "lsf")
_DEFAULT_RESTARTS = 3
_GT4_FACTORY = "/wsrf/services/ManagedJobFactoryService"
_THIS_MACHINE = ("", "localhost", "127.0.0.1", "::1")
_WITHOUT_EFFECT = {
    key_of(name): reason
    for reason, names in {
        "there is no GASS cache or server": "gass_cache remote_io_url stdout_position stderr_position",
        "jobs are durable, and a submission id makes a repeat harmless": "save_state two_phase expiration",
        "the jobs of a request start independently": "gram_my_job subjob_comms_type subjob_start_type",
        "Globus or ARC alone would read it": """proxy_timeout log_level log_pattern save_job_description acl
            benchmarks cache cluster ftp_threads job_report lifetime middleware node_access rerun
            replica_collection credential_server exclusive_execution""",
    }.items()
    for name in names.split()
}


def describe(job: Attributes, site: Site, own: str, scratch: str | None, *, arc: bool) -> JobDescription:
    _refuse_what_would_mislead(job, site)
    job.one("scratch_dir")
    files, commands = Files(job, site, own, arc=arc), _commands(job)
    program = _program(job)
    contact, manager = _factory(job)
    job_type, native, manager = _kind(job, program, manager)
    counted = job.one("count")
    count = counted.whole(1, MAX_COUNT) if counted else 1
    if counted and native and count > 1:
        raise counted.error(f"a {native} script says for itself how many jobs it makes")
    cores, count = (count, 1) if arc and job_type != "mpi" else (1, count)
    if (per_node := job.one("count_per_node")) and per_node.whole() < cores:
        job.warn(per_node, f"it has no effect: the job gets its {cores} CPUs on one machine")
    is_class = job_type == "java" and not program.text.endswith((".jar", ".class"))
    executable = program.text if is_class else files.needed(program, executable=True)
    stdin, stdout = files.stdin(), files.stream("stdout")
    if log := job.one("gmlog"):
        commands.setdefault("log", f"{own}/job.log".replace("$", "$(DOLLAR)"))
        files.send_back(f"{own}/job.log", CLIENT + posixpath.join(log.text, "job.log"), log)
    hold_state, restarts, service = (
        job.one("hold_state"),
        job.one("restarts"),
        job.one("service", "persistence"),
    )
    is_service = bool(service and service.truth)
    description = JobDescription(
        job.place,
        executable,
        files.directory,
        arguments=tuple(word for one in job.every("arguments") for word in one.words),
        environment=_environment(job, scratch),
        stdin=stdin,
        stdout=stdout,
        stderr=_stderr(job, files, stdout),
        streams_to=files.streams_to,
        count=count,
        job_type=job_type,
        native=native,
        manager=manager,
        contact=contact,
        name=job.text("job_name", "label"),
        queue=job.text("queue"),
        project=job.text("project"),
        needs=needs_in(job, cores=cores, is_mpi=job_type == "mpi"),
        parameters=_parameters(job, job_type),
        codebases=_codebases(job, files, job_type),
        stage_in=tuple(files.stage_in),
        stage_out=tuple(files.stage_out),
        clean_up=files.clean_up,
        scratch=scratch,
        hold_state=hold_state.choice(*HOLD_STATES) if hold_state else None,
        credential=job.text("credential", "jobCredentialEndpoint") or job.text("stagingCredentialEndpoint"),
        restarts=restarts.whole(0, 10**6) if restarts else _DEFAULT_RESTARTS if is_service else None,
        service=is_service,
        condor_submit=commands,
    )
    return replace(description, portable=_is_portable(job, description), others=_others(job))


def _refuse_what_would_mislead(job: Attributes, site: Site) -> None:
    if (dry := job.one("dry_run")) and dry.truth:
        raise dry.error("take it out, and use `gridcontainer submit --dry-run`")
    if restart := job.one("restart"):
        raise restart.error("a job needs no new manager after a crash; to rerun a failed one, write restarts")
    if (user := job.one("username", "localUserId")) and site.user and user.text != site.user:
        raise user.error(f"the job would run as {site.user}, and not as {excerpt(user.text)}")


def _program(job: Attributes) -> Attribute:
    if (program := job.one("executable")) and program.text:
        return program
    if program:
        raise program.error("it is empty")
    for one in job.unread():
        if difflib.get_close_matches(key_of(one.name)[:100], ["executable"], 1, 0.75):
            cause = f"the job has no executable; is {excerpt(one.name)} a misspelling?"
            raise one.place.error(with_lookalike(cause, one.name))
    raise job.place.error("the job has no executable")


def _factory(job: Attributes) -> tuple[str | None, str | None]:
    """Globus's contacts for this machine mean this container."""
    found = job.one("resource_manager_contact", "resource_manager_name", "factoryEndpoint")
    if not found:
        return None, None
    try:
        host = urlsplit(found.text if scheme_of(found.text) else f"//{found.text}").hostname or ""
    except ValueError:
        raise found.is_not("the address of a ManagedJobFactory") from None
    if scheme_of(found.text) and not found.text.endswith(_GT4_FACTORY):
        return found.text, None
    named = re.search(r"/jobmanager-(\w+)", found.text)
    return None if host in _THIS_MACHINE else found.text, named[1].lower() if named else None


def _kind(job: Attributes, program: Attribute, manager: str | None) -> tuple[str, str | None, str | None]:
    """Its job type, the system whose script it is, and its job manager."""
    typed, scheduler, asked = job.one("job_type"), job.one("scheduler", "sched_type"), job.one("jobmanager")
    job_type = _name(typed) if typed else "java" if job.has("codebases") else "multiple"
    if asked and scheduler and _name(asked) != _name(scheduler):
        raise asked.error(f"it contradicts {scheduler.name} on line {scheduler.place.line}")
    manager = _name(named) if (named := asked or scheduler) else manager
    if manager == "java":
        return "java", None, None
    if job_type in _WITH_SCRIPTS:
        return "single", job_type, manager or (None if job_type == "condor" else job_type)
    is_installed = posixpath.basename(posixpath.dirname(program.text)) in ("bin", "sbin")
    if scheduler and manager in _WITH_SCRIPTS and not typed and job_type != "java" and not is_installed:
        return "single", manager, None if manager == "condor" else manager
    return job_type, None, manager


def _name(attribute: Attribute) -> str:
    name = attribute.text.strip(BLANKS).lower().removeprefix("jobmanager-")
    if not UNIVERSE_PATTERN.fullmatch(name):
        raise attribute.is_not("a name")
    return "condor" if name == "htcondor" else name


def _stderr(job: Attributes, files: Files, stdout: str | None) -> str | None:
    if not ((join := job.one("join")) and join.truth):
        return files.stream("stderr")
    if not stdout:
        raise join.error("there is no stdout to join stderr to")
    if stderr := job.one("stderr"):
        job.warn(stderr, "it has no effect, since join sends it to stdout")
    return stdout


def _environment(job: Attributes, scratch: str | None) -> dict[str, str]:
    variables = {"SCRATCH_DIRECTORY": scratch} if scratch else {}
    for attribute in job.every("environment"):
        for (name, value), place in attribute.groups("(NAME VALUE)"):
            if not name or "=" in name:
                raise place.error(f"environment: '{excerpt(name)}' cannot be the name of a variable")
            variables[name] = value
    if paths := [word for one in job.every("library_path") for word in one.words]:
        variables["LD_LIBRARY_PATH"] = ":".join(filter(None, [variables.get("LD_LIBRARY_PATH"), *paths]))
    return variables


def _parameters(job: Attributes, job_type: str) -> tuple[str, ...]:
    given = job.every("parameters")
    if given and job_type in ("single", "multiple"):
        job.warn(given[0], "it has no effect without a jobType such as java, python or mpi")
        return ()
    return tuple(word for one in given for word in one.words)


def _codebases(job: Attributes, files: Files, job_type: str) -> tuple[Transfer, ...]:
    codebases = tuple(files.codebases())
    if codebases and job_type != "java":
        raise codebases[0].place.error(f"codebases: only a Java job has a class path, and this is {job_type}")
    return codebases


def _commands(job: Attributes) -> dict[str, str]:
    """Of the submit language."""
    commands = {}
    if priority := job.one("priority"):
        commands["priority"] = str(priority.whole(1, 100) - 50)
    if start := job.one("start_time"):
        try:
            moment = datetime.fromisoformat(start.text).timestamp()
        except (ValueError, OverflowError):
            raise start.is_not('a time such as "2030-01-31 18:00"') from None
        commands |= {"deferral_time": str(int(moment)), "deferral_window": str(2**31 - 1)}
    for notify in job.every("notify"):
        if not (addresses := [word for one in notify.words for word in one.split() if "@" in word]):
            raise notify.error("it needs an email address")
        commands |= {"notify_user": addresses[0].replace("$", "$(DOLLAR)"), "notification": "complete"}
        if " ".join(notify.words).split() != ["e", addresses[0]]:
            job.warn(notify, f"only {excerpt(addresses[0])} is told, and only of the job's end")
    for attribute in job.every("condor_submit"):
        commands |= {name.strip(BLANKS): value for (name, value), _ in attribute.groups("(COMMAND VALUE)")}
    return commands


def _is_portable(job: Attributes, description: JobDescription) -> bool:
    staged = [one.destination for one in description.stage_in] + [
        one.source for one in description.stage_out if not one.optional
    ]
    inside = all(is_within(path, description.directory) and "," not in path for path in staged)
    return inside and not description.scratch and not job.has("directory")


def _others(job: Attributes) -> dict[str, str]:
    others: dict[str, str] = {}
    known = {key_of(name): name for name in job.asked_for}
    for attribute in job.unread():
        key, values = key_of(attribute.name), attribute.values
        text = values[0] if len(values) == 1 and isinstance(values[0], str) else spelled(values)
        text = text if attribute.operator == "=" else f"{attribute.operator} {text}"
        others[attribute.name] = f"{others[attribute.name]} {text}" if attribute.name in others else text
        if reason := _WITHOUT_EFFECT.get(key):
            job.warn(attribute, f"it has no effect: {reason}")
        elif not job.warnings_are_full:
            nearest = difflib.get_close_matches(key[:100], known, 1, 0.8)
            advice = f"; did you mean {known[nearest[0]]}?" if nearest else ""
            message = f"it is not known here, and is passed to the job manager{advice}"
            job.warn(attribute, with_lookalike(message, attribute.name))
    return others
