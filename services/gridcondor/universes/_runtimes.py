"""The command lines of Apptainer, Podman and Docker. Each is run in the job's account."""

import contextlib
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace

from gridcondor.languages.submit import image_kind, job_environment, url_file_name, url_scheme
from gridcondor.universes._api import Broken, Command, End, Hold, Launch, Result, Setup, Verdict
from gridcondor.universes._programs import output_of, program_named, words_of

INVALID_IMAGE = 35  # HTCondor's HoldReasonCode InvalidDockerImage.

_RUNTIME, _CREATED, _VARIABLES = "runtime", "container-id", "variables"
_ENGINE_FAILED, _APPTAINER_FAILED = 125, 255
_SYSTEM_FOLDERS = ("/bin", "/lib", "/lib64", "/usr")
_MOUNT_POINTS = ("dev", "etc", "proc", "root", "sys", "tmp", "var/tmp")
_DOCKER_SOCKET = "/var/run/docker.sock"
_NETWORKS = {"host": "host", "none": "none", "nat": "bridge"}
# The owner's settings for a runtime, which a job's environment would otherwise leave out.
_INHERITED = ("APPTAINER_", "SINGULARITY_", "CONTAINERS_", "CONTAINER_HOST", "DOCKER_", "PATH")


class Inside:
    """A job as it is to look from inside its container."""

    def __init__(self, launch: Launch) -> None:
        job, self._scratch = launch.job, launch.scratch
        self._target = job.get_str("ContainerTargetDir") or launch.scratch
        self.folder = self.path(launch.folder)
        self.binds = {self._target: launch.scratch}  # By where each appears.
        program, *self.arguments = launch.argv
        if not job.get_bool("TransferExecutable", True):
            program = job.get_str("Cmd")  # The image's own, or none.
        elif launch.folder != launch.scratch:
            self.binds[program] = program
        if launch.folder != launch.scratch:
            self.binds[launch.folder] = launch.folder
        self.program = [self.path(program)] if job.get_str("Cmd") else []
        for path in (*self.binds, *self.binds.values()):
            if not path.startswith("/") or re.search(r'[:,"\n]', path):
                raise ValueError(f"cannot mount {path!r}: it must be absolute, with no colon, comma or quote")
        # The image knows its own PATH and HOME.
        hosts = {"PATH", "HOME"}.difference(job_environment(job))
        self.variables = {
            key: self.path(text) for key, text in launch.environment.items() if key not in hosts
        }
        self.image = _image_of(launch)

    def path(self, outside: str) -> str:
        inside = outside == self._scratch or outside.startswith(self._scratch + "/")
        return self._target + outside[len(self._scratch) :] if inside else outside


def _image_of(launch: Launch) -> str:
    job = launch.job
    if image := job.get_str("DockerImage"):
        return "docker://" + image.removeprefix("docker://")
    image, source = job.get_str("ContainerImage"), job.get_str("ContainerImageFullPath")
    if image.startswith(("docker://", "oras://")):
        return image
    if url_scheme(source):
        image = url_file_name(source)
    elif source and (launch.folder != launch.scratch or _keeps_path(launch, source)):
        image = source
    return os.path.join(launch.folder, image)


def _keeps_path(launch: Launch, source: str) -> bool:
    return launch.job.get_bool("PreserveRelativePaths") and not source.startswith("/")


@contextlib.contextmanager
def _hollow_image(make_folder: Callable[[], str]) -> Iterator[tuple[str, list[str]]]:
    """A folder in which this machine's own `true` runs once these are mounted: a probe needs no registry."""
    present = list(filter(os.path.exists, _SYSTEM_FOLDERS))
    root = make_folder()
    try:
        for name in (*_MOUNT_POINTS, *present):
            os.makedirs(f"{root}/{name}")
        yield root, [f"{path}:{path}:ro" for path in present]
    finally:
        shutil.rmtree(root, ignore_errors=True)


class Runtime(ABC):
    reports: tuple[str, ...] = (_RUNTIME, _CREATED)
    name: str
    knob: str
    programs: tuple[str, ...]
    kinds: tuple[str, ...]  # Of image, by the attribute that advertises each.

    def __init__(self, setup: Setup) -> None:
        self.chosen, self.program, self._make_folder = setup.knob(self.knob), "", setup.make_folder
        try:
            self.extra = words_of(setup.knob(f"{self.knob}_EXTRA_ARGUMENTS"))
        except ValueError as error:
            raise ValueError(f"{self.knob}_EXTRA_ARGUMENTS: {error}") from None
        self.inherited = {name: text for name, text in os.environ.items() if name.startswith(_INHERITED)}

    def find(self) -> bool:
        names = [self.chosen] if self.chosen else self.programs
        self.program = next(filter(None, map(program_named, names)), "")
        return bool(self.program)

    @abstractmethod
    async def probe(self) -> str:
        """Returns its version."""

    async def _output_of(self, *arguments: str) -> str:
        """With the variables that it has for a job. Those of the container can mislead it: with a long
        TMPDIR, a rootless Podman never hears that its container has ended."""
        variables = {"HOME": os.path.expanduser("~"), **self.inherited}
        return await output_of(self.program, *arguments, environment=variables, inherit=False)

    def launch(self, launch: Launch) -> Launch:
        outside = replace(launch, environment=self.inherited, files={_RUNTIME: self.name.encode()})
        return self._wrap(outside, Inside(launch))

    @abstractmethod
    def _wrap(self, launch: Launch, inside: Inside) -> Launch: ...

    def cleanup(self, attempt: str) -> list[Command]:
        return []

    @staticmethod
    def judge(end: End) -> Verdict:
        """A program may exit with the status that its runtime has for its own failures."""
        name = end.reports.get(_RUNTIME)
        if name == Apptainer.name:
            if end.exit_code == _APPTAINER_FAILED and re.search(r"(?m)^FATAL: ", end.stderr):
                verdict = Broken if "container creation failed" in end.stderr else Hold
                return verdict(f"Apptainer could not start the job, and {end.summary}")
        elif end.exit_code and not end.reports.get(_CREATED):
            return Hold(f"{name} could not make the container, and {end.summary}", INVALID_IMAGE)
        elif end.exit_code in (_ENGINE_FAILED, 126, 127) and re.search(
            r"(?m)^(docker: )?Error\b", end.stderr
        ):
            return Hold(f"{name} could not start the job, and {end.summary}")
        return Result()


class Apptainer(Runtime):
    """Its container is only the job's processes, so nothing is left when they are gone."""

    name, knob, programs = "apptainer", "SINGULARITY", ("apptainer", "singularity")
    kinds = ("HasDockerURL", "HasSIF", "HasSandboxImage")
    _CONFINED = ("--no-privs", "--containall")

    async def probe(self) -> str:
        with _hollow_image(self._make_folder) as (root, binds):
            bound = ("--bind", ",".join(binds))
            await self._output_of(
                "--nocolor", "exec", *self._CONFINED, *bound, *self.extra, root, "/bin/true"
            )
        return (await self._output_of("--version")).strip()

    def _wrap(self, launch: Launch, inside: Inside) -> Launch:
        prefix = "SINGULARITYENV_" if os.path.basename(self.program) == "singularity" else "APPTAINERENV_"
        argv = (
            *(
                self.program,
                "--silent",
                "--nocolor",
                "exec" if inside.program else "run",
                *self._CONFINED,
                "--no-eval",
            ),
            *("--bind", ",".join(f"{outside}:{path}" for path, outside in inside.binds.items())),
            *("--pwd", inside.folder, "--workdir", launch.private),  # Or /tmp is 64 MiB of memory.
            *(["--nv"] if launch.slot.get_str("AssignedGPUs") else []),
            *self.extra,
            *(inside.image, *inside.program, *inside.arguments),
        )
        variables = {prefix + name: text for name, text in inside.variables.items()}
        return replace(launch, argv=argv, environment={**launch.environment, **variables})


class Engine(Runtime):
    """Docker's command line, which Podman shares. A container is a record that outlives its processes."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._networks = _NETWORKS | {
            one: one for one in setup.knob("DOCKER_NETWORKS").replace(",", " ").split()
        }

    @abstractmethod
    def _own_options(self, launch: Launch) -> list[str]: ...

    def _wrap(self, launch: Launch, inside: Inside) -> Launch:
        job = launch.job
        # A file keeps the values from `ps`, but has no way to write a line break.
        broken = {name: text for name, text in inside.variables.items() if re.search("[\r\n]", text)}
        lines = "".join(f"{name}={text}\n" for name, text in inside.variables.items() if name not in broken)
        overrides = bool(inside.program) and job.get_bool("DockerOverrideEntrypoint")
        image = inside.image.removeprefix("docker://")
        if image.startswith("-"):
            raise ValueError(f"{image!r} is not the name of an image")
        argv = (
            *(self.program, "run", "--name", _container_name(launch.attempt), "--interactive"),
            *("--label", "org.htcondorproject=True", "--cidfile", f"{launch.private}/{_CREATED}"),
            *("--cap-drop", "all", "--security-opt", "no-new-privileges", "--log-driver", "none"),
            *("--env-file", f"{launch.private}/{_VARIABLES}", "--workdir", inside.folder),
            *(f"--env={name}={text}" for name, text in broken.items()),
            *(f"--volume={outside}:{path}" for path, outside in inside.binds.items()),
            *self._network(launch),
            *(["--pull", "always"] if job.get_str("DockerPullPolicy").lower() == "always" else []),
            *(["--entrypoint", *inside.program] if overrides else []),
            *self._own_options(launch),
            *self.extra,
            *(["--rootfs", f"{image}:O"] if image_kind(job.get) == "HasSandboxImage" else [image]),
            *([] if overrides else inside.program),
            *inside.arguments,
        )
        return replace(launch, argv=argv, files={**launch.files, _VARIABLES: os.fsencode(lines)})

    def _network(self, launch: Launch) -> list[str]:
        chirps = "_CONDOR_CHIRP_CONFIG" in launch.environment  # Its Starter listens on the loopback.
        asked = launch.job.get_str("DockerNetworkType") or ("host" if chirps else "")
        if asked and asked not in self._networks:
            raise ValueError(f"docker_network_type must be one of {', '.join(self._networks)} on this worker")
        return ["--network", self._networks[asked]] if asked else []


def _container_name(attempt: str) -> str:
    return "gridcondor-" + re.sub(r"[^A-Za-z0-9_.-]", "_", attempt)


class Podman(Engine):
    """Its containers descend from the job's process, so the runner measures, suspends and kills them."""

    name, knob, programs = "podman", "PODMAN", ("podman",)
    kinds = ("HasDocker", "HasDockerURL", "HasSandboxImage")

    async def probe(self) -> str:
        with _hollow_image(self._make_folder) as (root, binds):
            options = (*self.extra, "--network", "none", *(f"--volume={bind}" for bind in binds))
            await self._output_of("run", "--rm", *options, "--rootfs", root, "/bin/true")
        return (await self._output_of("--version")).strip()

    def _own_options(self, launch: Launch) -> list[str]:
        # Its root is the account that runs it. As process 1, a program would get no signal that it
        # does not catch, hence the init.
        has_init = program_named("catatonit") or os.path.exists("/usr/libexec/podman/catatonit")
        gpus = launch.slot.get_str("AssignedGPUs").replace(",", " ").split()
        return [
            "--user",
            "0:0",
            *(["--init"] if has_init else []),
            *(f"--device=nvidia.com/gpu={one}" for one in gpus),
        ]

    def cleanup(self, attempt: str) -> list[Command]:
        return [
            Command(
                (
                    self.program,
                    "rm",
                    "--force",
                    "--volumes",
                    "--ignore",
                    "--time",
                    "0",
                    _container_name(attempt),
                ),
                self.inherited,
            )
        ]


class Docker(Engine):
    """Its containers belong to its daemon, which must therefore enforce the job's memory limit."""

    name, knob, programs = "docker", "DOCKER", ("docker",)
    kinds = ("HasDocker", "HasDockerURL")

    def find(self) -> bool:
        """Many machines have the client alone."""
        named = self.chosen or "DOCKER_HOST" in self.inherited or "DOCKER_CONTEXT" in self.inherited
        return bool(named or os.path.exists(_DOCKER_SOCKET)) and super().find()

    async def probe(self) -> str:
        version = await self._output_of("version", "--format", "{{.Server.Version}}")
        return f"Docker version {version.strip()}"

    def _own_options(self, launch: Launch) -> list[str]:
        gpus = launch.slot.get_str("AssignedGPUs")
        return [
            *("--init", "--user", "{}:{}".format(*launch.ids)),
            *([f"--memory={launch.memory_limit_kib}k"] if launch.memory_limit_kib else []),
            *([f'--gpus="device={gpus}"'] if gpus else []),
        ]

    def cleanup(self, attempt: str) -> list[Command]:
        return [
            Command((self.program, "rm", "--force", "--volumes", _container_name(attempt)), self.inherited)
        ]
