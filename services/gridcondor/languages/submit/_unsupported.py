"""What a job may ask for that this pool cannot do. Such a job is never matched."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from gridcondor.classad import UNDEFINED, ClassAd, Expr

from .._errors import excerpt
from ._draft import Stored
from ._files import urls_in
from ._requirements import PER_FILE_ENCRYPTION
from ._universes import GRID, JAVA, LOCAL, PARALLEL, SCHEDULER, VANILLA, VM

Getter: TypeAlias = Callable[[str], Stored | None]


@dataclass(frozen=True)
class Unsupported:
    attributes: tuple[str, ...]
    """The attributes of the ad that belong to the feature."""
    clauses: tuple[Expr, ...]
    """The conjuncts of the ad's Requirements that ask for it; some features have none."""
    command: str
    reason: str
    droppable: bool
    """Running the job without the attributes and clauses is sensible."""
    replacements: Mapping[str, str] = field(default_factory=dict)
    """New values for other attributes, to be set when the feature is dropped."""


class Feature(NamedTuple):
    triggers: Mapping[str, str]
    """The attributes that ask for it unless they are false or empty, each with its command."""
    reason: str
    droppable: bool = True
    companions: str = ""
    """Further attributes that mean nothing without it."""
    clause_names: str = ""
    """A clause of Requirements that refers to one of these belongs to it."""


_IMAGE = Feature(
    {
        "DockerImage": "docker_image",
        "ContainerImage": "container_image",
        "WantDocker": "universe = docker",
        "WantContainer": "universe = container",
    },
    "this pool cannot run jobs in container images",
    companions="WantDockerImage WantSIF WantSandboxImage ContainerImageFullPath ContainerImageSource "
    "TransferContainer ContainerTargetDir ContainerServiceNames ContainerIsCommon DockerNetworkType "
    "DockerPullPolicy DockerOverrideEntrypoint DockerSendCredentials",
    clause_names="HasDocker HasContainer HasSingularity HasDockerURL HasSIF HasSandboxImage DockerNetworks",
)
_ENCRYPTION_COMMANDS = (
    "encrypt_input_files encrypt_output_files dont_encrypt_input_files dont_encrypt_output_files"
)

FEATURES = (
    _IMAGE,
    Feature(
        {"RequireGPUs": "require_gpus"},
        "slots here count their GPUs but do not describe them",
        companions="GPUsMinCapability GPUsMaxCapability GPUsMinMemory GPUsMinRuntime",
        clause_names="RequireGPUs",
    ),
    Feature(
        {"CUDAVersion": "cuda_version"},
        "slots here do not advertise a CUDA version",
        clause_names="CUDAMaxSupportedVersion",
    ),
    Feature(
        {"SuccessCheckpointExitCode": "checkpoint_exit_code", "WantFTOnCheckpoint": "checkpoint_exit_code"},
        "this pool does not save checkpoints or restart jobs from them",
        companions="TransferCheckpoint CheckpointDestination",
        clause_names="HasSelfCheckpointTransfers",
    ),
    Feature(
        {"x509userproxy": "x509userproxy", "UseX509UserProxy": "use_x509userproxy"},
        "a job gets its proxy from `gridcontainer delegate` and +DelegatedCredential, not from a file",
        companions="DelegateJobGSICredentialsLifetime",
    ),
    Feature(
        {
            "OAuthServicesNeeded": "use_oauth_services",
            "ScitokensFile": "scitokens_file",
            "UseScitokens": "use_scitokens",
        },
        "this pool cannot hand tokens to a job",
    ),
    Feature(
        {"OutputDestination": "output_destination", "OutputDirectory": "output_directory"},
        "this pool returns output only to initialdir, or where transfer_output_remaps says",
        clause_names="HasFileTransferPluginMethods",
    ),
    Feature(
        {"TransferPlugins": "transfer_plugins"},
        "this pool does not run file transfer plug-ins",
        clause_names="HasJobTransferPlugins",
    ),
    Feature(
        {"CommonInputFiles": "transfer_common_input", "PublicInputFiles": "public_input_files"},
        "this pool transfers only what transfer_input_files lists",
        droppable=False,
    ),
    Feature(
        {"EncryptExecuteDirectory": "encrypt_execute_directory"},
        "this pool cannot encrypt a job's scratch folder",
        clause_names="HasEncryptExecuteDirectory",
    ),
    Feature(
        dict(zip(PER_FILE_ENCRYPTION, _ENCRYPTION_COMMANDS.split(), strict=True)),
        "this pool cannot choose encryption file by file",
        clause_names="HasPerFileEncryption",
    ),
    Feature(
        {"ToolDaemonCmd": "tool_daemon_cmd"},
        "this pool cannot run a tool daemon beside a job",
        companions="ToolDaemonArgs ToolDaemonInput ToolDaemonOutput ToolDaemonError SuspendJobAtExec",
        clause_names="HasTDP",
    ),
    Feature(
        {"WantParallelScheduling": "+WantParallelScheduling"},
        "this pool cannot start one job on several slots",
        droppable=False,
    ),
    Feature({"IsNoopJob": "noop_job"}, "this pool cannot complete a job without running it", droppable=False),
)

_UNIVERSES: Mapping[object, tuple[str, str]] = {
    GRID: ("grid", ""),
    JAVA: ("java", "HasJava"),
    PARALLEL: ("parallel", ""),
    VM: ("vm", "HasVM VM_Type VM_AvailNum VM_Memory VM_Networking JobVMMemory"),
}
URL_COMMANDS = {
    "TransferInput": "transfer_input_files",
    "TransferOutputRemaps": "transfer_output_remaps",
    "In": "input",
    "Out": "output",
    "Err": "error",
}
_TRIGGER_KEYS = frozenset(name.lower() for feature in FEATURES for name in feature.triggers)
# All that decides whether a job has such a feature, in lower case.
FEATURE_ATTRIBUTES = _TRIGGER_KEYS.union(
    map(str.lower, ("JobUniverse", "Cmd", "ContainerImageFullPath", *URL_COMMANDS))
)


def unsupported_features(ad: ClassAd) -> list[Unsupported]:
    features = [*universe_feature(ad.get)]
    if not _TRIGGER_KEYS.isdisjoint(map(str.lower, ad)):
        features += (feature for feature in FEATURES if trigger_of(feature, ad.get))
    for attribute in URL_COMMANDS:
        features += url_feature(attribute, ad.get)
    return [_describe(feature, ad) for feature in features]


def trigger_of(feature: Feature, get: Getter) -> str | None:
    for attribute in feature.triggers:
        value = get(attribute)
        if value is not None and value is not False and value is not UNDEFINED and value != "":
            return attribute
    return None


def universe_feature(get: Getter) -> Iterator[Feature]:
    universe = get("JobUniverse")
    if isinstance(universe, int) and universe not in (VANILLA, LOCAL, SCHEDULER):
        name, clause_names = _UNIVERSES.get(universe, (str(universe), ""))
        reason = f"this pool does not run the {name} universe"
        yield Feature({"JobUniverse": f"universe = {name}"}, reason, False, clause_names=clause_names)


def url_feature(attribute: str, get: Getter) -> Iterator[Feature]:
    text = get(attribute)
    if isinstance(text, str) and "://" in text:
        urls = [url for url in urls_in(attribute, text) if url != get("ContainerImageFullPath")]
        if urls:
            reason = f"this pool transfers local files only, not URLs such as {excerpt(urls[0])}"
            triggers = {attribute: URL_COMMANDS[attribute]}
            yield Feature(triggers, reason, False, clause_names="HasFileTransferPluginMethods")


def _describe(feature: Feature, ad: ClassAd) -> Unsupported:
    names = set(feature.clause_names.lower().split())
    droppable = feature.droppable
    replacements = {}
    if feature is _IMAGE:
        # With no executable, the program is the image's own.
        droppable = bool(ad.get_str("Cmd"))
        if image := ad.get_str("ContainerImageFullPath"):
            inputs = (ad.get_str("TransferInput") or "").split(",")
            replacements["TransferInput"] = ",".join(name for name in inputs if name != image)
            if "://" in image and "://" not in replacements["TransferInput"]:
                names.add("hasfiletransferpluginmethods")
    requirements = ad.get("Requirements")
    clauses = requirements.conjuncts() if names and isinstance(requirements, Expr) else ()
    return Unsupported(
        attributes=tuple(name for name in (*feature.triggers, *feature.companions.split()) if name in ad),
        clauses=tuple(
            clause for clause in clauses if names.intersection(map(str.lower, clause.references()))
        ),
        command=feature.triggers[trigger_of(feature, ad.get) or next(iter(feature.triggers))],
        reason=feature.reason,
        droppable=droppable,
        replacements=replacements,
    )
