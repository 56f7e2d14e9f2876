"""Condor's daemons as grid services.

The names here are the public client of a pool, which `docs/python.md` describes. They load on first use.
"""

from importlib import import_module

TYPE_CHECKING = False  # Importing `typing` for this would slow every helper process.

if TYPE_CHECKING:
    from gridcondor.api import AsyncPoolClient, JobEvent, Outcome, PoolClient, Submission
    from gridcondor.api._executor import PoolExecutor
    from gridcondor.api._foreman import WorkerLost

__all__ = ["AsyncPoolClient", "JobEvent", "Outcome", "PoolClient", "PoolExecutor", "Submission", "WorkerLost"]
_HOMES = {"PoolExecutor": "._executor", "WorkerLost": "._foreman"}

if not TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("gridcondor.api" + _HOMES.get(name, "")), name)
