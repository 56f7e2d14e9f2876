"""The universe, and the commands that belong to one universe alone."""

import difflib
import posixpath
import re
from collections.abc import Callable

from .._errors import excerpt
from .._values import unquote
from ._draft import Draft, Setting, Stored, parse
from ._grid import CLOUDS, GRID, MAX_HOPS, REMOTE, grid_type, set_grid_resources
from ._resources import MEBIBYTE, as_size

STANDARD, VANILLA, SCHEDULER, JAVA, PARALLEL, LOCAL, VM = 1, 5, 7, 10, 11, 12, 13
ON_EXECUTE_MACHINES = (STANDARD, VANILLA, JAVA, PARALLEL, VM)
UNIVERSE_NAME = "UniverseName"
"""Names a universe that HTCondor has no number for. Its jobs have the vanilla universe's."""
UNIVERSE_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
NODE_MARK = "#pArAlLeLnOdE#"
"""What $(Node) stands for until each node of a parallel job is given its number."""

_NUMBERS = {
    "vanilla": VANILLA,
    "docker": VANILLA,
    "container": VANILLA,
    "local": LOCAL,
    "scheduler": SCHEDULER,
    "grid": GRID,
    "java": JAVA,
    "parallel": PARALLEL,
    "vm": VM,
    "standard": STANDARD,
}
_UNNUMBERED = ("python", "perl")
_ON_WORKERS: dict[object, str] = {
    _NUMBERS[name]: name for name in ("standard", "vanilla", "scheduler", "java", "parallel", "local")
}
_RETIRED = {"mpi": "parallel", "pvm": "parallel"}


def define_node_macro(job: Draft) -> None:
    setting = job.setting("universe", "jobuniverse")
    if setting and setting.text.lower() == "parallel" and ".node" not in job.macros.definitions:
        job.macros.define(".node", NODE_MARK, job.place)


def set_universe(job: Draft) -> None:
    setting = job.setting("universe", "jobuniverse")
    name = "vanilla"
    if setting:
        if successor := _RETIRED.get(setting.text.lower()):
            raise setting.error(f"HTCondor has retired the {setting.text} universe; use {successor}")
        numbered = (name for name, number in _NUMBERS.items() if str(number) == setting.text)
        name = next(numbered, None) or _known_name(job, setting)
    job.set("JobUniverse", _NUMBERS.get(name, VANILLA), setting)
    if name not in _NUMBERS:
        job.set(UNIVERSE_NAME, name, setting)
    if name in ("docker", "container"):
        job.set("WantDocker" if name == "docker" else "WantContainer", True, setting)
    for prefix in (REMOTE * hop for hop in range(1, MAX_HOPS)):
        if remote := job.setting(f"{prefix.lower()}universe"):
            numbers = {**_NUMBERS, "globus": GRID}
            job.set(prefix + "JobUniverse", numbers[remote.choice(*numbers)], remote)


def _known_name(job: Draft, setting: Setting) -> str:
    if (name := setting.text.lower()) in _NUMBERS or name in _UNNUMBERED:
        return name
    if name == "globus":
        return "grid"
    known = list(dict.fromkeys((*_NUMBERS, *_UNNUMBERED, *sorted(map(str.lower, job.site_universes())))))
    if name in known:
        return name
    cause = f"'{excerpt(setting.text)}' is not one of {', '.join(known)}"
    if nearest := difflib.get_close_matches(name[:100], known, 1, 0.7):
        cause += f"; did you mean {nearest[0]}?"
    elif UNIVERSE_PATTERN.fullmatch(name):
        cause += f'; to wait for a worker that has it, write +{UNIVERSE_NAME} = "{name}" instead'
    raise setting.error(cause)


def universe_of(get: Callable[[str], Stored | None]) -> str | None:
    """The name of the plug-in that runs a job with these attributes. None if no worker's would."""
    number = get("JobUniverse")
    name = _ON_WORKERS.get(number) if isinstance(number, int) else "vanilla"
    if name in ("vanilla", "local"):
        if get("WantDocker") is True:
            return "docker"
        if get("WantContainer") is True or any(_text(get, one) for one in ("ContainerImage", "DockerImage")):
            return "container"
        return _text(get, UNIVERSE_NAME).lower() or name
    return name


def final_universe(get: Callable[[str], Stored | None]) -> str | None:
    """As `universe_of`, but of a grid job it is the universe that the job has where it is sent."""
    if get("JobUniverse") != GRID:
        return universe_of(get)
    prefix = REMOTE
    while get(prefix + "JobUniverse") == GRID:
        prefix += REMOTE
    return _text(get, "GridJobType").lower() or universe_of(lambda name: get(prefix + name))


def image_kind(get: Callable[[str], Stored | None]) -> str:
    """The attribute that is true of the slots that can run the job's image."""
    if get("WantDocker") is True:
        return "HasDocker"
    image = _text(get, "ContainerImage")
    if _text(get, "DockerImage") or image.startswith("docker:"):
        return "HasDockerURL"
    return "HasSIF" if image.endswith(".sif") or image.startswith("oras:") else "HasSandboxImage"


def _text(get: Callable[[str], Stored | None], name: str) -> str:
    return value if isinstance(value := get(name), str) else ""


def in_container(job: Draft) -> bool:
    return job.get("WantDocker") is True or job.get("WantContainer") is True


def has_no_program(job: Draft) -> bool:
    """Whether `executable` is only a label, as for a virtual machine."""
    return job.get("JobUniverse") == VM or grid_type(job.get) in CLOUDS


def set_container_image(job: Draft) -> None:
    if job.get("JobUniverse") not in (VANILLA, LOCAL):
        return
    docker = job.setting("docker_image", "dockerimage")
    container = job.setting("container_image", "containerimage")
    is_docker = job.get("WantDocker") is True
    if (asked := container or docker) and (name := job.string(UNIVERSE_NAME)):
        raise asked.error(f"it cannot be used in the {name} universe; name the image's program instead")
    if container and (docker or is_docker):
        raise container.error("it cannot be used with docker_image or the docker universe")
    if docker:
        job.set("DockerImage", unquote(docker.text), docker)
        if not is_docker:
            job.set("WantContainer", True, docker)
            job.set("WantDockerImage", True)
    elif container:
        image = unquote(container.text)
        job.set("WantContainer", True, container)
        kind = "DockerImage" if image.startswith("docker:") else "SIF" if image.endswith(".sif") else None
        job.set("Want" + (kind or "SandboxImage"), True)
        stays = image.startswith(("/cvmfs", "docker://", "oras://")) or job.get("TransferContainer") is False
        job.set("ContainerImage", image if stays else posixpath.basename(image.rstrip("/")), container)
        if not stays:
            job.set("ContainerImageFullPath", image)
    elif not job.has("DockerImage") and not job.has("ContainerImage"):
        asked = job.origin("WantDocker") or job.origin("WantContainer")
        if asked and asked.name.lower() == "universe":
            raise asked.error(f"the {asked.text} universe needs {asked.text.lower()}_image")


def set_universe_details(job: Draft) -> None:
    universe = job.get("JobUniverse")
    if universe == GRID:
        set_grid_resources(job)
        if job.string("GridJobType").lower() == "mpi":
            _set_machine_count(job)
    elif universe == VM:
        _set_virtual_machine(job)
    elif universe == PARALLEL or job.get("WantParallelScheduling") is True:
        _set_machine_count(job)
    if universe == STANDARD or job.has("MaxWorkers") or job.has("WorkerClasses"):
        job.set("WantIOProxy", True)
    if in_container(job):
        _set_container_ports(job)


def _require(job: Draft, attribute: str, command: str) -> None:
    if not job.has(attribute):
        asked = job.origin("JobUniverse")
        raise (asked.place if asked else job.place).error(f"this universe needs {command}")


def _set_machine_count(job: Draft) -> None:
    if count := job.setting("machine_count", "machinecount", "node_count", "nodecount"):
        job.set("MinHosts", count.integer(), count)
        job.set("MaxHosts", count.integer(), count)
    _require(job, "MaxHosts", "machine_count")
    if job.get("JobUniverse") == PARALLEL:
        job.set("WantIOProxy", True)
        job.set("JobRequiresSandbox", True)


def _set_virtual_machine(job: Draft) -> None:
    if memory := job.setting("vm_memory", "request_memory", "requestmemory"):
        size = as_size(memory.text, MEBIBYTE)
        if not size:
            raise memory.is_not("a size, such as 2GB")
        job.set("JobVMMemory", size, memory)
    cpus = job.setting("vm_vcpus", "request_cpus", "requestcpus")
    job.set("JobVM_VCPUS", cpus.integer() if cpus else 1)
    _require(job, "JobVMType", "vm_type")
    _require(job, "JobVMMemory", "vm_memory")
    _require(job, "VMPARAM_vm_Disk", "vm_disk")
    for flag in ("JobVMCheckpoint", "JobVMNetworking", "JobVMVNCConsole"):
        job.set(flag, False)
    job.set("ShouldTransferFiles", "YES")
    job.set("WhenToTransferOutput", "ON_EXIT_OR_EVICT" if job.get("JobVMCheckpoint") else "ON_EXIT")
    if not job.setting("request_memory", "requestmemory"):
        job.set("RequestMemory", parse("MY.JobVMMemory"))


def _set_container_ports(job: Draft) -> None:
    names = job.setting("container_service_names", "containerservicenames")
    if not names:
        return
    job.set("ContainerServiceNames", names.text, names)
    for service in names.text.replace(",", " ").split():
        port = job.setting(f"{service.lower()}_container_port")
        if not port or not 0 <= port.integer() <= 65535:
            raise names.error(f"{service}_container_port must be set, from 0 to 65535")
        job.set(f"{service}_ContainerPort", port.integer(), port)
