"""From the text of a request to a description of each of its jobs."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from types import MappingProxyType

from gridcondor.limits import RSL_CHARACTERS

from .._errors import InputError, Place, Warnings, excerpt
from .._text import normalise_lines
from ..submit import without_secrets
from ._attributes import Attribute, Attributes, Budget, Group, key_of
from ._description import CLIENT, JobDescription, JobRequest, Site, scheme_of
from ._files import joined
from ._gt4 import Element, Translation, job_elements
from ._job import MAX_COUNT, describe
from ._rsl import Subjob, Substitution, subjobs
from ._syntax import parse_rsl, parse_values

_NONE: Mapping[str, str] = MappingProxyType({})
_COMMAND_LINE = "<command line>"
_ONLY_IN_ARC = (
    "input_files output_files executables gmlog join runtime_environment count_per_node cpu_time wall_time"
)
_LISTS = """arguments parameters environment stagein stageout executables input_files output_files
    library_path file_stage_in file_stage_in_shared file_stage_out file_clean_up condor_submit"""
_SUBMIT_COMMAND = re.compile(r"(?i)request_|\+|my\.")
_XML_COMMENT = re.compile(r"(?s)<!--.*?(?:-->|\Z)")
_QUOTED_OR_COMMENT = re.compile(r"""(?s)"[^"]*"?|'[^']*'?|\(\*.*?(?:\*\)|\Z)""")


def read_request(
    text: str,
    *,
    source: str,
    site: Site,
    variables: Mapping[str, str] = _NONE,
    overrides: Mapping[str, str] = _NONE,
) -> JobRequest:
    """`variables` are defined before the request is read, and `overrides` replace attributes of every job."""
    if len(text) > RSL_CHARACTERS.allowed:
        raise Place(source, 1).error(f"the request is past {RSL_CHARACTERS}")
    text, reader = normalise_lines(text), _Reader(source, site, variables, overrides)
    if "\0" in text or any("\0" in value for value in (*variables.values(), *overrides.values())):
        raise Place(source, text.count("\n", 0, max(text.find("\0"), 0)) + 1).error(
            "it holds a NUL character"
        )
    if text.lstrip().startswith("<"):
        _warn_of_lookalikes(text, _XML_COMMENT, source, reader.warnings)
        return reader.request([partial(reader.gt4, one) for one in job_elements(text, source)])
    tree = parse_rsl(text, source)
    _warn_of_lookalikes(text, _QUOTED_OR_COMMENT, source, reader.warnings)
    return reader.request([partial(reader.rsl, one) for one in subjobs(tree, source, reader.warnings)])


def _warn_of_lookalikes(text: str, harmless: re.Pattern[str], source: str, warnings: Warnings) -> None:
    if not text.isascii():
        bare = harmless.sub(lambda found: "\n" * found[0].count("\n"), text)
        for number, line in enumerate(bare.split("\n"), 1):
            warnings.add_lookalike(Place(source, number), line)


class _Reader:
    def __init__(
        self, source: str, site: Site, variables: Mapping[str, str], overrides: Mapping[str, str]
    ) -> None:
        self._source, self._site, self._variables, self._overrides = source, site, variables, overrides
        self.warnings, self._budget = Warnings(), Budget()
        self._language = "RSL"

    def request(self, readers: list[Callable[[str], JobDescription]]) -> JobRequest:
        session, jobs, total = self._site.session, [], 0
        for number, read in enumerate(readers):
            jobs.append(job := read(f"{session}/{number}" if len(readers) > 1 else session))
            if (total := total + job.count) > MAX_COUNT:
                raise job.place.error(f"a request may start {MAX_COUNT:,} processes at most")
        self._warn_of_clashes(jobs)
        return JobRequest(self._language, tuple(jobs), tuple(self.warnings.in_file_order()))

    def _warn_of_clashes(self, jobs: list[JobDescription]) -> None:
        """Globus appends to streams, so its requests may well give several jobs the same one."""
        writers: dict[str, object] = {}
        for number, job in enumerate(jobs):
            streams = {"stdout": job.stdout, "stderr": job.stderr}
            written: list[tuple[str, object, str, Place]] = [
                (job.streams_to.get(name, path), number, name, job.place)
                for name, path in streams.items()
                if path
            ]
            files = (*job.stage_in, *(one for one in job.stage_out if one.source != job.directory))
            written += ((one.destination, one.source, one.element, one.place) for one in files)
            for target, writer, element, place in written:
                if writers.setdefault(target, writer) != writer:
                    name = excerpt(
                        without_secrets(target).removeprefix(f"{job.directory}/").removeprefix(CLIENT)
                    )
                    cause = f"{element}: {name} is written more than once, and each replaces the one before"
                    self.warnings.add(place, target, cause)

    def _given(self, **built_in: str) -> dict[str, str]:
        return {"GLOBUS_LOCATION": "/usr", **built_in, **self._variables}

    def rsl(self, subjob: Subjob, own: str) -> JobDescription:
        variables = self._given(
            HOME=self._site.home,
            LOGNAME=self._site.user,
            GLOBUSRUN_GASS_URL=CLIENT,
            GLOBUS_CACHED_STDOUT=f"{own}/stdout",
            GLOBUS_CACHED_STDERR=f"{own}/stderr",
        )

        def attributes(warnings: Warnings) -> Attributes:
            found = Substitution(self._source, variables, warnings, self._budget).attributes(subjob)
            return self._overridden(found, subjob.line, variables)

        # Twice, since any attribute may use the variable that this one defines.
        if scratch := self._scratch(attributes(Warnings()), own):
            variables["SCRATCH_DIRECTORY"] = scratch
        job = attributes(self.warnings)
        if arc := job.has(*_ONLY_IN_ARC.split()) or self._source.lower().endswith(".xrsl"):
            self._language = "xRSL"
        return describe(job, self._site, own, scratch, arc=arc)

    def gt4(self, element: Element, own: str) -> JobDescription:
        self._language, scratch = "GT4", f"{own}/scratch"
        variables = self._given(
            GLOBUS_USER_HOME=self._site.home,
            GLOBUS_USER_NAME=self._site.user,
            GLOBUS_SCRATCH_DIR=scratch,
            GLOBUS_JOB_ID=posixpath.basename(self._site.session),
            GLOBUSRUN_GASS_URL=CLIENT,
        )
        translation = Translation(self._source, variables, self.warnings, self._budget)
        job = self._overridden(list(translation.attributes(element)), element.line, variables)
        made = self._scratch(job, own) or (scratch if "GLOBUS_SCRATCH_DIR" in translation.used else None)
        return describe(job, self._site, own, made, arc=False)

    def _scratch(self, job: Attributes, own: str) -> str | None:
        if not (parent := job.text("scratch_dir")):
            return None
        unique = posixpath.relpath(own, posixpath.dirname(self._site.session)).replace("/", "_")
        return joined(self._site.folder or self._site.home, f"{parent}/gram_scratch_{unique}")

    def _overridden(self, found: list[Attribute], line: int, variables: Mapping[str, str]) -> Attributes:
        replaced = set(map(key_of, self._overrides))
        attributes = [one for one in found if key_of(one.name) not in replaced]
        substitution = Substitution(_COMMAND_LINE, variables, self.warnings, self._budget)
        for number, (name, text) in enumerate(self._overrides.items(), 1):
            place = Place(_COMMAND_LINE, number)
            if _SUBMIT_COMMAND.match(name):
                attributes.append(Attribute("condor_submit", (Group((name, text), number),), place))
            elif key_of(name) in map(key_of, _LISTS.split()):
                attributes.append(
                    Attribute(name, substitution.values(parse_values(text, _COMMAND_LINE), place), place)
                )
            else:
                attributes.append(Attribute(name, (text,), place))
        return Attributes(attributes, Place(self._source, line), self.warnings)


def impossible_transfers(request: JobRequest, methods: Collection[str]) -> list[InputError]:
    """And the factories that cannot be spoken to. `methods` are the kinds of URL that the site can move."""
    return [error for job in request.jobs for error in _obstacles(job, {*methods} - {"file"})]


def _obstacles(job: JobDescription, methods: set[str]) -> Iterator[InputError]:
    if job.contact and (not scheme_of(job.contact) or "/wsrf/services/" in job.contact):
        yield job.place.error(
            f"{excerpt(job.contact)} is a Globus server, whose protocol is not spoken here; name a "
            "container's https://HOST:PORT/services/ManagedJobFactory, or leave it out to run the job here"
        )
    kinds = " or ".join(sorted(methods))
    instead = (
        f"use a path on the container's machine, a file of yours{f', or a URL with {kinds}' * bool(kinds)}"
    )
    ends = [
        (end, one.element, one.place)
        for one in (*job.codebases, *job.stage_in, *job.stage_out)
        for end in one[:2]
    ]
    ends += [(url, name, job.place) for name, url in job.streams_to.items()]
    for end, element, place in ends:
        if (scheme := scheme_of(end)) and scheme.rpartition("+")[2] not in methods:
            yield place.error(
                f"{element}: nothing here can transfer {excerpt(without_secrets(end))}; {instead}"
            )
    for target, element, place in job.clean_up:
        if scheme_of(target):
            url = excerpt(without_secrets(target))
            yield place.error(
                f"{element}: nothing here can delete {url}; use a path on the container's machine"
            )
