"""The files that a DAG needs in a sandbox: all that it names by a relative path, and that are here."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from gridcondor.classad import ClassAd
from gridcondor.client.dag_file import DagFile
from gridcondor.common.parallel import as_they_run
from gridcondor.languages import InputError
from gridcondor.languages.dag import Kind, Node
from gridcondor.languages.submit import file_list, job_plugins, output_remaps, url_scheme
from gridcondor.local_host import LocalHost
from gridcondor.messages.common import FileInfo
from gridcondor.transfer import Disk, standard_stream, submit_path
from gridcondor.workflow import expand_node, node_order
from gridcontainer.client import BadFile

MAX_FILES = 100_000


class _NotingHost(LocalHost):
    def __init__(self, folder: str, note: Callable[[str], None]) -> None:
        super().__init__(Path(folder))
        self._note = note

    def read(self, path: str) -> bytes:
        self._note(path)
        return super().read(path)

    def glob(self, pattern: str) -> list[str]:
        for match in (matches := super().glob(pattern)):
            self._note(match)
        return matches


class DagInputs:
    def __init__(self, file: DagFile, warn: Callable[[str], None]) -> None:
        self._root, self._warn = file, warn
        self.files: dict[str, FileInfo] = {}
        self.written: set[str] = set()  # Where the DAG itself says that outputs go.
        self._dags: set[str] = set()
        self._warned = False
        for name in file.options.uploads:
            if not os.path.exists(path := os.path.join(file.folder, name)):
                raise BadFile(f"--upload {name}: there is no such file or folder")
            self._add(path, whole=True)
        self._add(file.whole_path)
        self._add_dag(file)

    def _add(self, path: str, *, whole: bool = False) -> None:
        pending = [(os.path.normpath(path), tuple[str, ...]())]
        while pending:
            path, above = pending.pop()
            with contextlib.suppress(OSError, ValueError):  # An earlier node may make it.
                self.files[path] = file = Disk().describe(path)
                if file.directory and whole and (real := os.path.realpath(path)) not in above:
                    pending += ((os.path.join(path, name), (*above, real)) for name in os.listdir(path))
            if len(self.files) > MAX_FILES:
                raise BadFile(f"{self._root.path}: the files to send are past the limit of {MAX_FILES:,}")

    def _named(self, folder: str, name: str, *, whole: bool = False) -> None:
        if not os.path.isabs(name):
            self._add(os.path.join(folder, name), whole=whole)
        elif name.startswith(f"{self._root.folder}/") and not self._warned:
            self._warned = True
            self._warn(f"warning: {name} is not sent: an absolute path is one on the container's machine")

    def _add_dag(self, file: DagFile) -> None:
        self._dags.add(os.path.realpath(file.whole_path))
        nodes = file.dag.nodes
        for name in file.files_read[1:]:
            if not (file is self._root and os.path.isabs(file.path) and name.startswith(file.path)):
                self._named(file.folder, name)
            else:
                self._add(name)
        self.written.add(os.path.dirname(os.path.normpath(file.whole_path)))
        for node in nodes:
            self._named(file.folder, node.folder or ".")
            if not (node.done or os.path.isabs(node.folder)):
                self._add_node(file, node, os.path.normpath(os.path.join(file.folder, node.folder)))

    def _add_node(self, file: DagFile, node: Node, folder: str) -> None:
        self.written.add(folder)
        for word in (word for script in node.scripts for word in script.words):
            if os.path.isfile(os.path.join(folder, word)):
                self._named(folder, word)
        if node.kind is Kind.SUBDAG:
            assert isinstance(node.description, str)
            self._named(folder, node.description)
            if os.path.realpath(os.path.join(folder, node.description)) not in self._dags:
                with contextlib.suppress(BadFile):
                    self._add_dag(DagFile(node.description, file.options, folder))
        elif not node.noop:
            options, host = (
                file.options,
                _NotingHost(folder, lambda name: self._named(folder, name, whole=True)),
            )
            order = node_order(file.dag, node, options.variables, options.overrides)
            with contextlib.suppress(
                InputError
            ):  # It is for the container to say, when the node's turn comes.
                made = expand_node(
                    order, host, "", 1, check_files=False, site_universes=options.site_universes
                )
                for job in as_they_run(made.jobs):
                    self._add_job(job, folder)

    def _add_job(self, job: ClassAd, folder: str) -> None:
        """The ad's program and folder are absolute however they were written, so their places decide."""
        iwd, program = os.path.normpath(submit_path(job, "")), submit_path(job, job.get_str("Cmd"))
        if self._is_near(iwd, folder):
            self._add(iwd)
            self.written.add(iwd)
            for name in _inputs_of(job):
                self._named(iwd, name, whole=True)
            for name in _outputs_of(job):
                self.written.add(path := os.path.normpath(os.path.join(iwd, name)))
                self._add(os.path.dirname(path))
        if self._is_near(program, folder):
            self._add(program)

    def _is_near(self, path: str, folder: str) -> bool:
        return os.path.commonpath((os.path.normpath(path), folder)) != "/" or folder == "/"


def _inputs_of(job: ClassAd) -> Iterator[str]:
    with contextlib.suppress(ValueError):
        names = [*file_list(job.get_str("TransferInput")), standard_stream(job, "In")]
        names += job_plugins(job.get_str("TransferPlugins")).values()
        yield from (name for name in names if name and not url_scheme(name))


def _outputs_of(job: ClassAd) -> Iterator[str]:
    with contextlib.suppress(ValueError):
        log = os.path.relpath(job.get_str("UserLog"), job.get_str("Iwd")) if "UserLog" in job else None
        names = [standard_stream(job, "Out"), standard_stream(job, "Err"), log, *output_remaps(job).values()]
        yield from (name for name in names if name and not url_scheme(name) and not os.path.isabs(name))
