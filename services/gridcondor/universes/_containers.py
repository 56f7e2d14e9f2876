"""The container and docker universes: choosing a runtime for a job's image."""

import asyncio
import logging
from collections.abc import Mapping, Sequence

from gridcondor.classad import ClassAd
from gridcondor.languages.submit import image_kind
from gridcondor.universes._api import Attributes, Command, End, Launch, Setup, Universe, Unusable, Verdict
from gridcondor.universes._runtimes import Apptainer, Docker, Podman, Runtime

log = logging.getLogger(__name__)


class Container(Universe):
    options = ("runtimes",)
    reports = Runtime.reports
    probe_after = 60  # It starts containers, which a worker that is up for one short run can do without.
    runtimes: tuple[type[Runtime], ...] = (Apptainer, Podman, Docker)  # The first that can is used.
    kinds: tuple[str, ...] = ("HasDockerURL", "HasSIF", "HasSandboxImage")

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        known = {runtime.name: runtime for runtime in self.runtimes}
        chosen = setup.options.get("runtimes", list(known))
        if not isinstance(chosen, list) or not known.keys() >= set(chosen):
            raise ValueError(f"runtimes must be a list of some of {', '.join(known)}")
        self._all = [known[name](setup) for name in chosen]
        self._found: list[Runtime] = []
        self._working: list[Runtime] = []

    def find(self) -> Attributes | None:
        self._found = [runtime for runtime in self._all if runtime.find()]
        self._working = self._working or self._found
        if any(runtime.chosen for runtime in self._found):
            self.probe_after = 0
        return self._offer() if self._found else None

    async def probe(self) -> Attributes:
        answers = await asyncio.gather(*(one.probe() for one in self._found), return_exceptions=True)
        versions = {
            one: text for one, text in zip(self._found, answers, strict=True) if isinstance(text, str)
        }
        if not versions:
            raise Unusable("; ".join(map(str, answers)))
        for runtime, answer in zip(self._found, answers, strict=True):
            if runtime not in versions and runtime in self._working:
                log.warning("the %s universe does not use %s: %s", self.name, runtime.name, answer)
        self._working = list(versions)
        return {**self._offer(), **self._describe(versions)}

    def awaited(self) -> Sequence[str]:
        return list(self._describe(dict.fromkeys(self._found, "unknown")))

    def _offer(self) -> Attributes:
        offered = {kind: any(kind in one.kinds for one in self._working) for kind in self.kinds}
        return {**offered, **self._marks()}

    def _marks(self) -> Attributes:
        has_apptainer = any(isinstance(runtime, Apptainer) for runtime in self._working)
        return {"HasContainer": True, "HasSingularity": has_apptainer}

    def _describe(self, versions: Mapping[Runtime, str]) -> Attributes:
        described = {"ContainerRuntimes": ",".join(runtime.name for runtime in versions)}
        version = next((text for runtime, text in versions.items() if isinstance(runtime, Apptainer)), None)
        return described | ({"SingularityVersion": version} if version else {})

    def _runtime_for(self, job: ClassAd) -> Runtime | None:
        return next((runtime for runtime in self._working if image_kind(job.get) in runtime.kinds), None)

    def launch(self, launch: Launch) -> Launch:
        if not (runtime := self._runtime_for(launch.job)):
            raise Unusable("no runtime that works here can run this kind of image")
        return runtime.launch(launch)

    def judge(self, end: End) -> Verdict:
        return Runtime.judge(end)

    def cleanup(self, job: ClassAd, attempt: str) -> Sequence[Command]:
        """Of each that may have been chosen: the probes may have gone otherwise before a restart."""
        able = (runtime for runtime in self._working if image_kind(job.get) in runtime.kinds)
        return [command for runtime in able for command in runtime.cleanup(attempt)]


class DockerUniverse(Container):
    runtimes = (Docker, Podman)
    kinds = ("HasDocker",)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._networks = ",".join(setup.knob("DOCKER_NETWORKS").replace(",", " ").split())

    def _marks(self) -> Attributes:
        return {"DockerNetworks": self._networks} if self._networks else {}

    def _describe(self, versions: Mapping[Runtime, str]) -> Attributes:
        return {"DockerVersion": next(iter(versions.values()))}
