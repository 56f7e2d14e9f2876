"""The Scheduler: submitting, querying and steering jobs, in front of an engine. Private."""

from gridcondor.scheduler._service import HTCondorScheduler, Scheduler

__all__ = ["HTCondorScheduler", "Scheduler"]
