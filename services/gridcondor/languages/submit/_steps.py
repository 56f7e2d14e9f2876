"""The order in which a job ad is filled in. Each step may read what those before it set."""

from functools import partial

from gridcondor.classad import UNDEFINED, is_attribute_name

from . import _advice, _commands, _files, _policy, _program, _resources, _universes
from ._draft import Draft, Step
from ._environment import set_environment
from ._requirements import set_requirements

_SET_BY_THE_POOL = ("clusterid", "procid", "owner", "jobstatus", "mytype")


def is_sought(key: str) -> bool:
    """Whether a step may look for it among `command_keys`, and not by its name."""
    return key.startswith(("my.", "request")) or _commands.is_command(key) or _policy.is_oauth_handle(key)


def steps_for(job: Draft, cluster_id: int) -> list[Step]:
    keys = job.command_keys()
    return [
        partial(_set_identity, cluster_id),
        _universes.define_node_macro,
        _policy.set_status,
        *(partial(_set_custom_attribute, key) for key in keys if key.startswith("my.")),
        _universes.set_universe,
        _files.set_initial_folder,
        *_commands.steps_for(keys),
        _universes.set_container_image,
        _universes.set_universe_details,
        _program.set_executable,
        _program.set_arguments,
        _program.set_java_arguments,
        set_environment,
        *_files.STREAM_STEPS,
        _files.set_input_files,
        _files.set_output_files,
        _files.set_transfer_mode,
        _files.set_transfer_methods,
        _files.check_urls,
        _files.check_transfer_plugins,
        _files.set_sizes,
        *_resources.steps_for(keys),
        *_policy.STEPS,
        set_defaults,
        set_requirements,
        *_advice.steps_for(keys),
    ]


def set_defaults(job: Draft) -> None:
    job.set("Rank", 0.0)
    job.set("JobPrio", 0)
    job.set("JobNotification", 0)
    job.set("LeaveJobInQueue", False)
    job.set("MinHosts", 1)
    job.set("MaxHosts", 1)
    universe = job.get("JobUniverse")
    if universe != _universes.VANILLA:
        job.set("KillSig", "SIGTERM")
    if universe in _universes.ON_EXECUTE_MACHINES:
        job.set("JobLeaseDuration", _policy.DEFAULT_LEASE)


def _set_identity(cluster_id: int, job: Draft) -> None:
    job.set("MyType", "Job")
    job.set("TargetType", "Machine")
    job.set("ClusterId", cluster_id)
    job.set("Owner", job.owner)


def _set_custom_attribute(key: str, job: Draft) -> None:
    setting = job.setting(key)
    definition = job.macros.definitions.get(key)
    name = (definition.name if definition else key)[3:]
    place = definition.place if definition else job.place
    if not is_attribute_name(name):
        raise place.error(f"'{name}' cannot be the name of an attribute")
    if name.lower() in _SET_BY_THE_POOL:
        job.warnings.add(place, key, f"+{name} has no effect: the pool sets {name} itself")
    elif setting:
        job.set(name, setting.expression(advice="a string needs double quotes"), setting)
    else:
        job.set(name, UNDEFINED)
