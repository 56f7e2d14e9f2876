"""The java universe.

An error belongs to the smallest thing that it makes useless, which Thain and Livny call its scope. An
exception is the program's, and is its result. A JVM that cannot start, crashes or runs out of memory is the
worker's, and says nothing of the program. The JVM exits with 1 for nearly all of these, so a wrapper around
`main` leaves a report to tell them apart by.
"""

import os
import re
import signal
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gridcondor.classad import ClassAd
from gridcondor.languages.submit import jar_files, job_arguments, url_file_name, url_scheme
from gridcondor.universes._api import (
    Attributes,
    Broken,
    End,
    Launch,
    Result,
    Setup,
    Universe,
    Unusable,
    Verdict,
)
from gridcondor.universes._programs import output_of, program_named, words_of

_WRAPPER = "GridJavaWrapper"
_REPORT = "java.report"
_PROPERTIES = {
    "java.vendor": "JavaVendor",
    "java.version": "JavaVersion",
    "java.specification.version": "JavaSpecificationVersion",
}
_TYPES = ("java.lang.Error", "java.lang.LinkageError", "java.lang.Exception", "java.lang.RuntimeException")
_UNHURRIED_SECONDS = 600
_HEAP_SHARE = 0.75  # Of the slot's memory. The JVM needs the rest for itself.


class Java(Universe):
    reports = (_REPORT,)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._chosen, self._java = setup.knob("JAVA"), ""
        self._classpath_argument = setup.knob("JAVA_CLASSPATH_ARGUMENT") or "-classpath"
        self._separator = (setup.knob("JAVA_CLASSPATH_SEPARATOR") or os.pathsep)[0]
        self._classpath = (setup.knob("JAVA_CLASSPATH_DEFAULT") or ".").replace(",", " ").split()
        self._released: Attributes = {}
        self._heap_argument = setup.knob("JAVA_MAXHEAP_ARGUMENT")
        try:
            self._extra = words_of(setup.knob("JAVA_EXTRA_ARGUMENTS"))
        except ValueError as error:
            raise ValueError(f"JAVA_EXTRA_ARGUMENTS: {error}") from None

    def find(self) -> Attributes | None:
        self._java = program_named(self._chosen or "java") or ""
        if not self._java and self._chosen:
            raise Unusable(f"there is no program {self._chosen}")
        if not self._java:
            return None
        self._released = _release_of(self._java)
        if self._chosen or self._extra:
            self.probe_after = 0
        elif not self.awaited():  # No job waits on the probe, so a short-lived worker starts no JVM.
            self.probe_after = _UNHURRIED_SECONDS
        return {"HasJava": True, **self._released}

    def awaited(self) -> Sequence[str]:
        return [name for name in _PROPERTIES.values() if name not in self._released]

    async def probe(self) -> Attributes:
        text = await output_of(self._java, *self._extra, "-XshowSettings:properties", "-version")
        found = dict(re.findall(r"(?m)^ +(\S+) = (.*)$", text))
        return {name: found[key] for key, name in _PROPERTIES.items() if key in found}

    def launch(self, launch: Launch) -> Launch:
        job, (executable, *arguments) = launch.job, launch.argv
        jars = [_place_of(name, launch) for name in jar_files(job.get_str("JarFiles"))]
        own = executable if executable.endswith(".jar") else os.path.dirname(executable)
        # The class path has no way to quote its separator, which the working folder's name may hold.
        inside = launch.folder.rstrip("/") + "/" if self._separator in launch.folder else ""
        places = (launch.private, *self._classpath, *jars, own)
        classpath = self._separator.join(dict.fromkeys(one.removeprefix(inside) for one in places))
        heap_mib = int(launch.slot.get_int("Memory") * _HEAP_SHARE)
        chirp = launch.environment.get("_CONDOR_CHIRP_CONFIG")
        argv = (
            self._java,
            *(self._classpath_argument, classpath),
            *([f"{self._heap_argument}{heap_mib}m"] if self._heap_argument else []),
            *self._extra,
            *([f"-Dchirp.config={chirp}"] if chirp else []),
            *_vm_arguments(job),
            *(_WRAPPER, f"{launch.private}/{_REPORT}", executable),
            *arguments,
        )
        wrapper = Path(__file__).with_name(f"{_WRAPPER}.class")
        return replace(launch, argv=argv, files={wrapper.name: wrapper.read_bytes()})

    def judge(self, end: End) -> Verdict:
        if _REPORT not in end.reports:
            return Broken(f"the JVM did not start the program, and {end.summary}")
        if end.signal is not None:
            return Broken(f"the JVM {end.summary}")
        if not (ancestry := end.reports[_REPORT].split()):
            return Result()  # It returned from main, or called System.exit.
        if "java.lang.VirtualMachineError" in ancestry and "java.lang.StackOverflowError" not in ancestry:
            return Broken(f"the JVM threw {ancestry[-1]}")
        # As in HTCondor, whatever does not know of Java sees a program that died of a signal.
        kind = next((name for name in reversed(ancestry) if name in _TYPES), "")
        return Result(signal=int(signal.SIGTERM), exception=ancestry, exception_type=kind)


def _release_of(java: str) -> Attributes:
    """What the probe would say, from the file that a JDK or JRE has beside its `bin`."""
    try:
        text = Path(java).resolve().parent.with_name("release").read_text(errors="replace")
    except (OSError, ValueError):
        return {}
    said = dict(re.findall(r'(?m)^(\w+)="(.*)"$', text))
    if not (major := re.match(r"(1\.)?\d+", said.get("JAVA_VERSION", ""))):
        return {}
    vendor = {"JavaVendor": said["IMPLEMENTOR"]} if "IMPLEMENTOR" in said else {}
    return {"JavaVersion": said["JAVA_VERSION"], "JavaSpecificationVersion": major[0], **vendor}


def _place_of(jar: str, launch: Launch) -> str:
    if launch.folder == launch.scratch and url_scheme(jar):
        return f"{launch.scratch}/{url_file_name(jar)}"
    kept = launch.job.get_bool("PreserveRelativePaths") and not jar.startswith("/") and ".." not in jar
    if launch.folder == launch.scratch and not kept:
        jar = os.path.basename(jar)
    return os.path.join(launch.folder, jar)


def _vm_arguments(job: ClassAd) -> list[str]:
    names = {"Args": "JavaVMArgs", "Arguments": "JavaVMArguments"}
    return job_arguments(ClassAd({name: job[own] for name, own in names.items() if own in job}))
