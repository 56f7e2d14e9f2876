"""DAGMan's language: text in, a graph out; and the files that tell how a graph has fared."""

from gridcondor.languages.node_states import NodeReport, NodeState

from ._graph import Dag, Kind, Node, Script, ScriptType, Variable
from ._knobs import Knobs
from ._reader import read_dag
from ._reports import dot_text, rescue_text, status_text

__all__ = [
    "Dag",
    "Kind",
    "Knobs",
    "Node",
    "NodeReport",
    "NodeState",
    "Script",
    "ScriptType",
    "Variable",
    "dot_text",
    "read_dag",
    "rescue_text",
    "status_text",
]
