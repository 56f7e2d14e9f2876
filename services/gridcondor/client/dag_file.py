"""A user's DAG, read on this machine, and the request that starts it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from gridcondor.classad import ClassAd
from gridcondor.languages import InputError
from gridcondor.languages.dag import Dag, Kind
from gridcondor.languages.host import HostError
from gridcondor.local_host import LocalHost
from gridcondor.messages.workflows import StartDag
from gridcondor.workflow import last_rescue_file, load_dag
from gridcontainer.client import BadFile

# They would let whoever runs the container act as the submitter elsewhere.
_WITHHELD = ("GRIDCONTAINER_TOKEN",)
_LARGE_BYTES = 2**20


@dataclass(frozen=True)
class DagOptions:
    variables: Mapping[str, str] = field(default_factory=dict)
    overrides: Mapping[str, str] = field(default_factory=dict)
    knobs: Mapping[str, str] = field(default_factory=dict)
    uploads: tuple[str, ...] = ()
    fit: bool = False
    force: bool = False
    hold: bool = False
    site_universes: Callable[[], Iterable[str]] = tuple


class DagFile:
    def __init__(self, path: str, options: DagOptions, folder: str | None = None) -> None:
        self.path, self.options, self.folder = path, options, folder or os.getcwd()
        self.whole_path = os.path.join(self.folder, path)
        self.files_read: list[str] = []
        self._host = LocalHost()

    def check(self) -> None:
        """So that a bad file fails before any container is involved. A large one is left to the container."""
        if not os.path.isfile(self.whole_path):
            raise BadFile(f"{self.path}: a DAG must be a regular file, since its rescue file goes beside it")
        if os.path.getsize(self.whole_path) < _LARGE_BYTES:
            _ = self.dag

    @cached_property
    def dag(self) -> Dag:
        rescue = None if self.options.force else last_rescue_file(self.folder, self.path)
        try:
            return load_dag(self.path, self._read, os.environ, self.options.knobs, rescue)
        except InputError as error:
            raise BadFile(str(error)) from None

    def _read(self, name: str) -> bytes:
        self.files_read.append(name)
        if os.path.exists(path := os.path.join(self.folder, name)) and not os.path.isfile(path):
            raise HostError(
                "it is not a regular file"
            )  # The container would refuse it, and a pipe may never end.
        return self._host.read(path)

    def node_ads(self) -> Iterator[ClassAd]:
        for node in self.dag.nodes:
            ad = ClassAd({"DAGNodeName": node.name, "DAGParentNodeNames": self.dag.parent_names(node, 10**6)})
            ad["DAGNodeType"] = node.kind.value
            if isinstance(node.description, str):
                ad["DAGFile" if node.kind is Kind.SUBDAG else "SubmitFile"] = node.description
            facts: dict[str, str | int | None] = {
                "DAGNodeDirectory": node.folder,
                "DAGNodeDone": node.done,
                "DAGNodeNoop": node.noop,
                "DAGNodeMaxRetries": node.retries,
                "DAGNodeCategory": node.category,
                "JobPrio": node.priority,
                **{f"DAGNode{one.type.title()}Script": " ".join(one.words) for one in node.scripts},
            }
            ad.update({name: value for name, value in facts.items() if value})
            if node.variables:
                names = {one.name.replace("+", "MY."): one.value for one in node.variables}
                ad["DAGNodeVars"] = ClassAd(names)
            yield ad

    def request(self, submission_id: str) -> StartDag:
        options = self.options
        environment = {name: value for name, value in os.environ.items() if name and name not in _WITHHELD}
        pairs = (environment, options.variables, options.overrides, options.knobs)
        environments, variables, overrides, knobs = (tuple(map("=".join, one.items())) for one in pairs)
        flags = (options.fit, options.force, options.hold)
        return StartDag(
            self.path, self.folder, (), environments, variables, overrides, knobs, *flags, submission_id
        )
