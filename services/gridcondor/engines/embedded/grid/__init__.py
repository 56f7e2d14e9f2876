"""The grid manager: it sends the queue's grid jobs to job managers, and follows them there. Private.

`_manager` takes idle jobs, `_lane` speaks to one resource for one user, and `_attempt` is one job's course.
"""

from gridcondor.engines.embedded.grid._manager import GridManager

__all__ = ["GridManager"]
