"""From a node to its jobs."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from gridcondor.languages import InputError, InputWarning, Place, decode_text, excerpt
from gridcondor.languages.dag import Dag, Node
from gridcondor.languages.host import Host, HostError
from gridcondor.languages.submit import Submission, expand_submit

_GIVEN = "<command line>"  # Where the submit language places what it was given beside the file.
_PARENT_NAMES_CHARACTERS = 2000


class NodeOrder(NamedTuple):
    """Plain data, which can go to a process under the owner's account."""

    place: Place
    folder: str  # Relative to the DAG's.
    file: str | None
    inline: tuple[str, Place] | None
    variables: dict[str, str]
    overrides: dict[str, str]


def node_order(
    dag: Dag, node: Node, variables: Mapping[str, str], overrides: Mapping[str, str], priority: int = 0
) -> NodeOrder:
    """Weakest first: the variables given, the node's VARS, the submit file, VARS APPEND, the overrides."""
    before = {
        "JOB": node.name,
        "RETRY": "0",
        "DAG_PARENT_NAMES": dag.parent_names(node, _PARENT_NAMES_CHARACTERS),
        **({"priority": str(total)} if (total := node.priority + priority) else {}),
        **variables,
    }
    after = {"log": ""} if dag.knobs.suppress_job_logs else {}
    for name, value, append in node.variables:
        (after if (dag.knobs.default_append_vars if append is None else append) else before)[name] = value
    after.update(overrides, dag_node_name=node.name)
    if isinstance(node.description, str):
        return NodeOrder(node.place, node.folder, node.description, None, before, after)
    return NodeOrder(node.place, node.folder, None, node.description, before, after)


def expand_node(
    order: NodeOrder,
    host: Host,
    owner: str,
    cluster_id: int,
    *,
    check_files: bool,
    site_universes: Callable[[], Iterable[str]],
) -> Submission:
    """The host's folder is the node's. Errors and warnings name places as seen from the DAG's folder."""

    def place_of(source: str, line: int) -> Place:
        if source == _GIVEN:
            return order.place
        if order.inline and source == order.inline[1].source:
            return Place(source, order.inline[1].line + line)
        return Place(os.path.join(order.folder, source), line)

    def placed(warning: InputWarning) -> InputWarning:
        source, line = place_of(warning.source, warning.line)
        return replace(warning, source=source, line=line)

    try:
        text, source = _description(order, host)
        submission = expand_submit(
            text,
            source=source,
            host=host,
            owner=owner,
            cluster_id=cluster_id,
            variables=order.variables,
            overrides=order.overrides,
            check_files=check_files,
            site_universes=site_universes,
        )
    except HostError as error:
        name = excerpt(os.path.join(order.folder, order.file or ""))
        raise order.place.error(f"cannot read {name}: {error}") from None
    except InputError as error:
        raise place_of(error.source, error.line).error(error.cause) from None
    if not submission.jobs:
        raise place_of(source, 1).error("the submit description queues no jobs")
    # Many nodes share a file, and their variables need not all be used by it.
    kept = [placed(one) for one in submission.warnings if one.source != _GIVEN or one.limitation]
    return replace(submission, warnings=kept)


def _description(order: NodeOrder, host: Host) -> tuple[str, str]:
    if order.inline:
        text, place = order.inline
        queues = any(line.lower().split()[:1] == ["queue"] for line in text.splitlines())
        return text if queues else text + "queue\n", place.source
    assert order.file
    return decode_text(host.read(order.file), order.file), order.file
