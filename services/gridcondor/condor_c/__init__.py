"""Condor-C: the job managers that hand a job to another queue of job ads."""

from gridcondor.condor_c._containers import ContainerManager, PoolManager
from gridcondor.condor_c._schedds import ScheddManager

__all__ = ["ContainerManager", "PoolManager", "ScheddManager"]
