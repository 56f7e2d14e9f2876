"""Run jobs in a process that outlives the container. See docs/runner.md.

`client`, `link` and `values` are the container's side. The other modules are the runner process,
which imports only the standard library and its siblings; `wire` serves both.
"""

from .client import Runner
from .values import Exit, RunnerError, Spawn, SpawnFailure

__all__ = ["Exit", "Runner", "RunnerError", "Spawn", "SpawnFailure"]
