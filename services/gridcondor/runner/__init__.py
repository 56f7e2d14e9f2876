"""Run jobs in a process that outlives the container. See docs/runner.md.

`client`, `legacy`, `link`, `spawner` and `values` are the container's side. The other modules are the runner
process, which imports only the standard library and its siblings; `limits` and `wire` serve both.
"""

from .cgroups import MOUNT as CGROUP_MOUNT
from .client import Runner
from .limits import Limits
from .spawner import Spawner
from .values import Exit, RunnerError, Spawn, SpawnFailure, Usage
from .wire import lease_clock

__all__ = [
    "CGROUP_MOUNT",
    "Exit",
    "Limits",
    "Runner",
    "RunnerError",
    "Spawn",
    "SpawnFailure",
    "Spawner",
    "Usage",
    "lease_clock",
]
