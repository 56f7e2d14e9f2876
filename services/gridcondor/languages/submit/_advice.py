"""Warnings: a command that is accepted either takes effect, or the user is told that it does not."""

import difflib
import re
from collections.abc import Iterable
from functools import partial

from gridcondor.classad import UNDEFINED

from ._commands import COMMAND_NAMES
from ._draft import Draft, Step
from ._features import trigger_of
from ._grid import OLDER_COMMANDS, grid_type, is_matched
from ._resources import GPU_COMMANDS
from ._universes import LOCAL, PARALLEL, SCHEDULER, final_universe
from ._unsupported import FEATURES, TRIGGER_KEYS, universe_feature

_ALWAYS = object()

# The attributes that nothing in the pool acts on yet, under the one value that asks for no action.
_NO_EFFECT_UNLESS: tuple[tuple[object, str], ...] = (
    (
        False,
        """ContainerIsCommon DockerSendCredentials
        LeaveJobInQueue LoadProfile ManifestDesired SkipIfDataflow StreamErr StreamIn StreamOut
        SuspendJobAtExec UserLogUseXML WantGracefulRemoval""",
    ),
    (True, "EraseOutputAndErrorOnRestart RunAsOwner WantJobNetworking"),
    (0, "JobNotification"),
    (
        _ALWAYS,
        """ContainerServiceNames
        AppendFiles AWSRegion BufferBlockSize BufferFiles BufferSize CheckpointDestination CompressFiles
        CoreSize DAGManNodesLog EC2AccessKeyId EC2SecretAccessKey EmailAttributes FetchFiles FileRemaps
        JobAdInformationAttrs JobMachineAttrs JobMachineAttrsHistoryLength JobSetName JobStarterDebug
        JobStarterLog KeepClaimIdle KillSigTimeout LastMatchListLength LocalFiles ManifestDir
        MaxTransferInputMB MaxTransferOutputMB MountUnderScratch NextJobStartDelay NotifyUser
        DelegateJobGSICredentialsLifetime NoopJobExitCode NoopJobExitSignal
        ParallelScriptShadow ParallelScriptStarter
        PrimaryUnixGroup RemoteIwd RendezvousDir RetryRequestDisk RetryRequestMemory
        RetryRequestMemoryIncrease RetryRequestMemoryMax SingularityImage StackSize SubmitEventNotesAttrs
        TransformOnEvict UserLogExecuteEventAttrs""",
    ),
)
_NO_EFFECT = {name.lower(): idle for idle, names in _NO_EFFECT_UNLESS for name in names.split()}
_NO_EFFECT_KEYS = frozenset(_NO_EFFECT)
_ONLY_IN = {
    ("java",): "JarFiles JavaVMArgs JavaVMArguments",
    ("container", "docker"): "ContainerTargetDir DockerNetworkType DockerOverrideEntrypoint DockerPullPolicy",
}
_NOT_IN_PARALLEL = """SuccessCheckpointExitCode WantCheckpointSignal WhenToTransferOutput JobMaterializeLimit
    JobMaterializeMaxIdle MaxWorkers WorkerClasses"""
# Commands that only matter beside another, and so may never be looked for.
_CONDITIONAL_COMMANDS = {
    *GPU_COMMANDS,
    *OLDER_COMMANDS,
    *("machine_count", "vm_memory", "vm_vcpus", "container_service_names", "docker_image", "container_image"),
    *("cron_window", "cron_prep_time", "deferral_window", "deferral_prep_time"),
}
# Commands whose wish is granted anyway, and the variables that DAGMan gives every node.
_HARMLESS = {
    "copy_to_spool",
    "allow_arguments_v1",
    "allow_environment_v1",
    "job",
    "retry",
    "dag_status",
    "dag_parent_names",
    "failed_count",
    "dagmanjobid",
}
_GRID_CREDENTIALS = ("x509userproxy", "UseX509UserProxy", "ScitokensFile", "UseScitokens")
_ONE_NAME = re.compile(r"[A-Za-z_]\w*|'[^']*'")
_SET_LATER = {"true", "false", "undefined", "error", "procid", "qdate", "user", "numjobstarts", "memoryusage"}


def steps_for(keys: list[str]) -> list[Step]:
    return [
        _warn_of_no_effect,
        _warn_of_idle_transfers,
        _warn_of_other_universes,
        _warn_of_parallel_limits,
        _warn_of_features,
        *(partial(_warn_of_bare_word, key[3:]) for key in keys if key.startswith("my.")),
    ]


def _warn_of_no_effect(job: Draft) -> None:
    for attribute in filter(job.may_have(_NO_EFFECT_KEYS).__contains__, _NO_EFFECT):
        setting = job.origin(attribute)
        if setting and job.get(attribute) != _NO_EFFECT[attribute]:
            job.warn(
                setting,
                f"{setting.label} is kept in the job's ad, but has no effect in this pool yet",
                limitation=True,
            )
    if job.get("WhenToTransferOutput") == "ON_SUCCESS":
        message = "ON_SUCCESS has no effect in this pool yet: it acts as ON_EXIT"
        job.warn(job.origin("WhenToTransferOutput"), message, limitation=True)


def _warn_of_idle_transfers(job: Draft) -> None:
    if job.get("JobUniverse") in (LOCAL, SCHEDULER) or job.get("ShouldTransferFiles") == "NO":
        for attribute in ("TransferInput", "TransferOutput", "TransferOutputRemaps"):
            if (setting := job.origin(attribute)) and job.string(attribute):
                job.warn(setting, f"{setting.label} has no effect: this job runs without file transfer")


def _warn_of_other_universes(job: Draft) -> None:
    for universes, attributes in _ONLY_IN.items():
        for attribute in attributes.split():
            if (setting := job.origin(attribute)) and final_universe(job.get) not in universes:
                job.warn(setting, f"{setting.label} has no effect outside the {universes[0]} universe")


def _warn_of_parallel_limits(job: Draft) -> None:
    if job.get("JobUniverse") == PARALLEL or job.get("WantParallelScheduling") is True:
        for attribute in _NOT_IN_PARALLEL.split():
            if (setting := job.origin(attribute)) and job.get(attribute) not in (
                False,
                "ON_EXIT",
                "ON_SUCCESS",
            ):
                job.warn(setting, f"{setting.label} has no effect on a parallel job", limitation=True)


def _is_put_to_use(credential: str, kind: str | None) -> bool:
    """A proxy's file goes with a grid job, and a token's signs it in. Neither is looked for by itself."""
    if credential == "x509userproxy":
        return kind != "pool"
    return credential == "ScitokensFile" and kind in ("condor", "gridcontainer", "gt4")


def _warn_of_features(job: Draft) -> None:
    kind = grid_type(job.get)
    for feature in (*universe_feature(job.get), *(FEATURES if job.may_have(TRIGGER_KEYS) else ())):
        if attribute := trigger_of(feature, job.get):
            stays = kind is not None and attribute in _GRID_CREDENTIALS
            if _is_put_to_use(attribute, kind) if stays else kind == "condor":
                continue
            origin = job.origin(attribute)
            command = origin.label if origin and attribute != "JobUniverse" else feature.triggers[attribute]
            effect = "keeps the job from matching" if is_matched(job.get) and not stays else "has no effect"
            job.warn(origin, f"{command} {effect}: {feature.reason}", limitation=True)


def _warn_of_bare_word(attribute: str, job: Draft) -> None:
    setting = job.origin(attribute)
    if not setting or job.get(attribute) is UNDEFINED or not _ONE_NAME.fullmatch(setting.text):
        return
    word = setting.text.strip("'")
    if word.lower() not in _SET_LATER and not job.has(word):
        advice = f'a string needs double quotes: {setting.label} = "{word}"'
        job.warn(setting, f"{setting.label} refers to an attribute named {word}; {advice}")


def warn_of_unused_variables(job: Draft, variables: list[str]) -> None:
    for key in variables:
        if key != "item" and key not in job.macros.used and key not in job.macros.pinned:
            nearest = _nearest(key, job.asked) if not job.warnings.full else None
            guess = f"; did you mean {nearest}?" if nearest else ""
            job.warnings.add(job.place, key, f"nothing uses the queue variable {key}{guess}")


def warn_of_unused_names(job: Draft, queue_variables: list[str]) -> None:
    """Once all jobs are made, point out the lines that nothing read, and macros that look misspelt."""
    macros, warnings = job.macros, job.warnings
    commands = COMMAND_NAMES | _CONDITIONAL_COMMANDS | job.asked
    for key, definition in macros.definitions.items():
        if key in macros.used or key in _HARMLESS or "." in key or not definition.text or warnings.full:
            continue
        name = definition.name
        if key in commands:
            message = (
                f"{name} has no effect on this job: it needs another universe or command, or is overruled"
            )
        elif nearest := _nearest(key, commands):
            message = f"{name} is not a submit command; did you mean {nearest}?"
        else:
            message = f"{name} is not a submit command, and no $({name}) uses it"
        warnings.add(definition.place, key, message)
    if not macros.undefined:
        return
    known = [key for key in (*queue_variables, *macros.known_keys()) if key not in commands][:1000]
    for key, place in list(macros.undefined.items())[:20]:
        if key not in known and key not in commands and (nearest := _nearest(key, known, cutoff=0.8)):
            warnings.add(place, key, f"$({key}) is not defined, so it is empty; did you mean $({nearest})?")


def _nearest(key: str, candidates: Iterable[str], cutoff: float = 0.72) -> str | None:
    matches = difflib.get_close_matches(key, candidates, 1, cutoff) if len(key) < 100 else []
    return matches[0] if matches else None
