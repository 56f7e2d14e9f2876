"""The PoolView, and in `static` the pool's pages for the registry browser. Private."""

from gridcondor.view._service import PoolView

__all__ = ["PoolView"]
