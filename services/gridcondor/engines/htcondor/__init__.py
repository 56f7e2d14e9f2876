"""A real schedd as the engine. It holds the queue; here is only what has been told of each job."""

from gridcondor.engines.htcondor._engine import HTCondorEngine

__all__ = ["HTCondorEngine"]
