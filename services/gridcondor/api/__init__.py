"""The Python client of a pool. Import these names from `gridcondor`."""

from gridcondor.api._pool_client import AsyncPoolClient, PoolClient
from gridcondor.api._values import JobEvent, Outcome, Submission

__all__ = ["AsyncPoolClient", "JobEvent", "Outcome", "PoolClient", "Submission"]
