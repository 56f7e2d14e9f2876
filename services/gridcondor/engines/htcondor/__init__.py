"""A real schedd as the engine. It holds the queue; here is only what has been told of each job."""

from gridcondor.engines.htcondor._engine import HTCondorEngine
from gridcondor.engines.htcondor._schedd import readable
from gridcondor.engines.htcondor._translation import in_sandbox, translated

__all__ = ["HTCondorEngine", "in_sandbox", "readable", "translated"]
