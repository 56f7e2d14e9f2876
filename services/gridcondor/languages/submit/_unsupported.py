"""What a job may ask for that this pool cannot do. Such a job is never matched."""

from collections.abc import Iterator, Mapping

from gridcondor.classad import ClassAd

from ._features import Feature, Getter, Unsupported, describe, trigger_of
from ._grid import GRID
from ._needs import NEED_ATTRIBUTES
from ._requirements import PER_FILE_ENCRYPTION
from ._universes import VANILLA, VM, universe_of

_ENCRYPTION_COMMANDS = (
    "encrypt_input_files encrypt_output_files dont_encrypt_input_files dont_encrypt_output_files"
)

FEATURES = (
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
        {"OutputDirectory": "output_directory"},
        "this pool returns output to initialdir, or where transfer_output_remaps or output_destination says",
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
    Feature({"IsNoopJob": "noop_job"}, "this pool cannot complete a job without running it", droppable=False),
)

_UNIVERSES: Mapping[object, tuple[str, str]] = {
    VM: ("vm", "HasVM VM_Type VM_AvailNum VM_Memory VM_Networking JobVMMemory"),
}
TRIGGER_KEYS = frozenset(name.lower() for feature in FEATURES for name in feature.triggers)
# All that decides whether a job has such a feature, or needs one of a worker, in lower case.
FEATURE_ATTRIBUTES = TRIGGER_KEYS | NEED_ATTRIBUTES


def unsupported_features(ad: ClassAd) -> list[Unsupported]:
    if ad.get("JobUniverse") == GRID:  # It is for the job manager to say what it cannot do.
        return []
    features = [*universe_feature(ad.get)]
    if ad.has_any(TRIGGER_KEYS):
        features += (feature for feature in FEATURES if trigger_of(feature, ad.get))
    return [describe(feature, ad) for feature in features]


def universe_feature(get: Getter) -> Iterator[Feature]:
    universe = get("JobUniverse")
    if isinstance(universe, int) and universe not in (VANILLA, GRID) and universe_of(get) is None:
        name, clause_names = _UNIVERSES.get(universe, (str(universe), ""))
        reason = f"this pool does not run the {name} universe"
        yield Feature({"JobUniverse": f"universe = {name}"}, reason, False, clause_names=clause_names)
