"""The Scheduler: submitting, querying and steering jobs, in front of an engine. Private."""

from gridcondor.scheduler._embedded import Scheduler
from gridcondor.scheduler._private import SchedulerFactory

__all__ = ["Scheduler", "SchedulerFactory"]
