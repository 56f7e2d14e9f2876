"""DAGs of jobs, each run by a transient service. `_workflow` decides, and `_run` carries that out."""

from gridcondor.dagman._factory import DAGManFactory

__all__ = ["DAGManFactory"]
