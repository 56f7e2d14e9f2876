"""The rescue file, the node status file and the DOT file, in HTCondor's formats."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from gridcondor.classad import unparse
from gridcondor.languages.node_states import NodeReport, NodeState

from ._graph import Dag, Kind, Node

_MOST_ARCS = 10_000  # Of one PARENT line. Past that, it is drawn through a point.


_COUNTS = {
    "NodesDone": NodeState.DONE,
    "NodesPre": NodeState.PRERUN,
    "NodesQueued": NodeState.SUBMITTED,
    "NodesPost": NodeState.POSTRUN,
    "NodesReady": NodeState.READY,
    "NodesUnready": NodeState.NOT_READY,
    "NodesFutile": NodeState.FUTILE,
    "NodesFailed": NodeState.ERROR,
}
_DRAWN = {
    NodeState.PRERUN: ("Pre", "shape=ellipse style=dotted"),
    NodeState.SUBMITTED: ("R", "shape=ellipse peripheries=2"),
    NodeState.POSTRUN: ("Post", "shape=ellipse style=dotted"),
    NodeState.DONE: ("Done", "shape=ellipse style=bold"),
    NodeState.ERROR: ("E", "shape=box"),
}


def _counted(dag: Dag, reports: Sequence[NodeReport]) -> list[tuple[Node, NodeReport]]:
    return [pair for pair in zip(dag.nodes, reports, strict=True) if pair[0].kind is not Kind.SERVICE]


def rescue_text(dag: Dag, reports: Sequence[NodeReport], file: str, now: float) -> str:
    nodes = _counted(dag, reports)
    failed = [node.name for node, report in nodes if report.state is NodeState.ERROR]
    lines = [
        "# Rescue DAG file, created after running",
        f"#   the {' '.join(file.split())} DAG file",
        time.strftime("# Created %m/%d/%Y %H:%M:%S UTC", time.gmtime(now)),
        "# Rescue DAG version: 2.1.0",
        "#",
        f"# Total number of Nodes: {len(nodes)}",
        f"# Nodes premarked DONE: {sum(report.state is NodeState.DONE for _, report in nodes)}",
        f"# Nodes that failed: {len(failed)}",
        f"#   {','.join((*failed, '<ENDLIST>'))}",
        "",
    ]
    for node, report in nodes:
        if report.state is NodeState.DONE and node.kind.is_ordinary:
            lines.append(f"DONE {node.name}")
        if node.retries and not dag.knobs.reset_retries_upon_rescue:
            unless = "" if node.unless_exit is None else f" UNLESS-EXIT {node.unless_exit}"
            lines.append(f"RETRY {node.name} {node.retries - report.retry}{unless}")
    return "\n".join(lines) + "\n"


def status_text(dag: Dag, reports: Sequence[NodeReport], file: str, state: NodeState, now: float) -> str:
    """`state` is the whole DAG's: SUBMITTED until it is DONE or in ERROR."""
    nodes = _counted(dag, reports)
    counts = Counter(report.state for _, report in nodes)
    again = dag.status_file.seconds if dag.status_file and state is NodeState.SUBMITTED else None
    ads = [
        _ad(
            "DagStatus",
            DagFiles=f"{{ {unparse(file)} }}",
            Timestamp=int(now),
            DagStatus=state,
            NodesTotal=len(nodes),
            **{name: counts[counted] for name, counted in _COUNTS.items()},
            JobProcsHeld=sum(report.held for _, report in nodes),
            JobProcsIdle=sum(report.idle + report.held for _, report in nodes),
        ),
        *(
            _ad(
                "NodeStatus",
                Node=unparse(node.name),
                NodeStatus=report.state,
                StatusDetails=unparse(_status_details(report)),
                RetryCount=report.retry,
                JobProcsQueued=report.queued,
                JobProcsHeld=report.held,
            )
            for node, report in nodes
        ),
        _ad("StatusEnd", EndTime=int(now), NextUpdate=0 if again is None else int(now) + again),
    ]
    return "".join(ads)


def _status_details(report: NodeReport) -> str:
    if report.state is NodeState.SUBMITTED:
        return "not_idle" if report.queued > report.idle + report.held else "idle"
    return report.detail


def _ad(type: str, **values: str | int) -> str:
    lines = (
        f'  {name} = {value:d}; /* "STATUS_{value.name}" */\n'
        if isinstance(value, NodeState)
        else f"  {name} = {value};\n"
        for name, value in values.items()
    )
    return f'[\n  Type = "{type}";\n{"".join(lines)}]\n'


def dot_text(dag: Dag, reports: Sequence[NodeReport], now: float) -> str:
    lines = [
        f'label="DAGMan Job status at {time.ctime(now)}";',
        *(dag.dot.header if dag.dot else "").splitlines(),
    ]
    for node, report in _counted(dag, reports):
        mark, style = _DRAWN.get(report.state, ("I", "shape=ellipse"))
        lines.append(f"{_quoted(node.name)} [{style} label={_quoted(f'{node.name} ({mark})')}];")
    lines += dict.fromkeys(_arcs(dag))
    return "digraph DAG {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def _arcs(dag: Dag) -> Iterator[str]:
    for number, link in enumerate(dag.links):
        parents, children = ([_quoted(dag.nodes[one].name) for one in side] for side in link[:2])
        if len(parents) * len(children) > max(_MOST_ARCS, len(parents) + len(children)):
            yield f"{(point := _quoted(f'join {number}'))} [shape=point];"
            yield from (f"{parent} -> {point};" for parent in parents)
            parents = [point]
        yield from (f"{parent} -> {child};" for parent in parents for child in children)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\") + '"'  # A name has no quote.
