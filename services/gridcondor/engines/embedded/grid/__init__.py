"""The grid manager: it sends the queue's grid jobs to job managers, and follows them there. Private.

`_manager` takes idle jobs, `_lane` speaks to one resource for one user, and `_attempt` is one job's course.
`_news` decides what a manager's word does to a job. `_shell` is the Starter service of one under
the Grid Shell, and `_advice` says what a place ignores.
"""

from gridcondor.engines.embedded.grid._manager import GridManager

__all__ = ["GridManager"]
