"""A job as a process: how it is started and stopped, and what its end means. No I/O."""

import signal

from gridcondor.classad import ClassAd
from gridcondor.common.grid import PROXY_ATTRIBUTE
from gridcondor.common.resources import STANDARD, offered, resources_of
from gridcondor.languages.submit import job_arguments, job_environment
from gridcondor.messages.common import FileInfo, HoldCode, InvalidJob
from gridcondor.messages.execution import Ending, Outcome, StartJob
from gridcondor.runner import Exit, Spawn, SpawnFailure
from gridcondor.starter._errands import home_of
from gridcondor.starter._sandbox import (
    CREDENTIAL_ATTRIBUTE,
    JOB_AD_FILE,
    MACHINE_AD_FILE,
    PROXY_FILE,
    Sandbox,
)
from gridcondor.transfer import Account, TransferError, check_relative, standard_stream

DEFAULT_VACATE_SECONDS = 10
MAX_VACATE_SECONDS = 600

_DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
# Libraries that would otherwise start a thread for every CPU of the machine.
_THREAD_COUNTS = (
    "CUBACORES",
    "GOMAXPROCS",
    "JULIA_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "OPENBLAS_NUM_THREADS",
    "PYTHON_CPU_COUNT",
    "ROOT_MAX_THREADS",
    "TF_LOOP_PARALLEL_ITERATIONS",
    "TF_NUM_THREADS",
)
_FAILURES = {
    "executable": ("cannot execute", HoldCode.FAILED_TO_CREATE_PROCESS),
    "directory": ("cannot enter the initial folder", HoldCode.INITIAL_FOLDER),
    "stdin": ("cannot open the standard input", HoldCode.UNABLE_TO_OPEN_INPUT),
    "stdout": ("cannot open the standard output", HoldCode.UNABLE_TO_OPEN_OUTPUT),
    "stderr": ("cannot open the standard error", HoldCode.UNABLE_TO_OPEN_OUTPUT),
}


def spawn_for(
    attempt: str, job: ClassAd, slot: ClassAd, sandbox: Sandbox, account: Account, note: str
) -> Spawn:
    """Raises ValueError for arguments or an environment that cannot be read."""
    executable = sandbox.path(job, job.get_str("Cmd"), "TransferExecutable")
    stdin = standard_stream(job, "In")
    return Spawn(
        attempt,
        executable,
        (executable, *job_arguments(job)),
        _environment(job, slot, sandbox, account),
        sandbox.folder(job),
        stdin and sandbox.path(job, stdin, "TransferIn"),
        sandbox.stream(job, "Out"),
        sandbox.stream(job, "Err"),
        note=note,
        account=account.ids,
    )


def plain_environment(job: ClassAd, sandbox: Sandbox, account: Account) -> dict[str, str]:
    """What does not depend on the slot. The job's transfer plug-ins get this too."""
    scratch = sandbox.scratch
    variables = {
        "PATH": _DEFAULT_PATH,
        "HOME": home_of(account, scratch),
        **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), scratch),
        **job_environment(job),
        "BATCH_SYSTEM": "HTCondor",
        "_CONDOR_SCRATCH_DIR": scratch,
        "_CONDOR_JOB_IWD": sandbox.folder(job),
        "_CONDOR_JOB_AD": f"{scratch}/{JOB_AD_FILE}",
        "_CONDOR_MACHINE_AD": f"{scratch}/{MACHINE_AD_FILE}",
    }
    if CREDENTIAL_ATTRIBUTE in job or job.get_str(PROXY_ATTRIBUTE):  # Only a grid job gets here with a file.
        variables["X509_USER_PROXY"] = f"{scratch}/{PROXY_FILE}"
    return variables


def _environment(job: ClassAd, slot: ClassAd, sandbox: Sandbox, account: Account) -> dict[str, str]:
    variables = {
        **dict.fromkeys(_THREAD_COUNTS, str(slot.get_int("Cpus"))),
        **plain_environment(job, sandbox, account),
        "_CONDOR_SLOT": slot.get_str("Name").partition("@")[0],
    }
    for name in resources_of(slot):
        if name not in STANDARD and (ids := slot.get_str(f"Assigned{name}")):
            variables[f"_CONDOR_Assigned{name}"] = ids
    if "GPUs" in slot:
        variables["CUDA_VISIBLE_DEVICES"] = slot.get_str("AssignedGPUs", "-1")
    return variables


def signal_named(text: str) -> int | None:
    number = int(text) if text.isdecimal() and len(text) < 4 else 0
    number = signal.Signals.__members__.get("SIG" + text.upper().removeprefix("SIG"), number)
    return number if 0 < number < signal.NSIG else None


def kill_signal(job: ClassAd) -> int:
    return signal_named(job.get_str("KillSig") or str(job.get_int("KillSig"))) or signal.SIGTERM


def vacate_seconds(job: ClassAd, slot: ClassAd) -> int:
    """From the soft signal to SIGKILL. A job may ask for less than the machine's owner gives."""
    if (given := slot.get_int("MachineMaxVacateTime", -1, job)) >= 0:
        return min(max(job.get_int("JobMaxVacateTime", given), 0), given)
    return min(max(job.get_int("JobMaxVacateTime", DEFAULT_VACATE_SECONDS), 0), MAX_VACATE_SECONDS)


def failure_outcome(failure: SpawnFailure) -> Outcome:
    if failure.what not in _FAILURES:
        return Outcome(Ending.NOT_STARTED, failure.message)
    doing, code = _FAILURES[failure.what]
    return Outcome(Ending.FAILED, f"{doing} {failure.path}: {failure.message}", code.value, failure.errno)


def exit_status(exit: Exit) -> dict[str, int | bool]:
    if exit.signal is not None:
        return {"ExitBySignal": True, "ExitSignal": exit.signal, "JobCoreDumped": exit.core_dumped}
    return {"ExitBySignal": False, "ExitCode": exit.exit_code or 0}


def check_input(file: FileInfo, order: StartJob) -> None:
    try:
        check_relative(file.name)
    except TransferError as error:
        raise InvalidJob(error.message) from None
    if not order.transfer:
        raise InvalidJob("a job that runs without transfer takes no inputs")
    if file.data is None and not file.directory and not order.shadow:
        raise InvalidJob(f"the input {file.name} has no data, and there is no shadow to read it from")


def started_ad(slot: ClassAd, sandbox: Sandbox, now: float) -> ClassAd:
    ad = ClassAd(offered(slot))
    ad.update(
        ExecuteHost=f"<{slot.get_str('Machine')}>",
        SlotName=slot.get_str("Name"),
        CondorScratchDir=sandbox.scratch,
        JobCurrentStartDate=int(now),
    )
    return ad
