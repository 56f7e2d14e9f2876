"""The Scheduler: submitting, querying and steering jobs, in front of an engine. Private."""

from gridcondor.scheduler._embedded import Scheduler

__all__ = ["Scheduler"]
