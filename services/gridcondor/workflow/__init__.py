"""A DAG among its owner's files, as the command and the DAGMan both need it. What is here blocks. Private."""

from gridcondor.workflow._loading import load_dag
from gridcondor.workflow._node_jobs import NodeOrder, expand_node, node_order
from gridcondor.workflow._rescue import last_rescue_file, next_rescue_file, retire_rescue_files

__all__ = [
    "NodeOrder",
    "expand_node",
    "last_rescue_file",
    "load_dag",
    "next_rescue_file",
    "node_order",
    "retire_rescue_files",
]
