"""What is done with HTCondor's own library. Private.

These functions run only in the worker processes of `gridcondor.site`, since the library holds the
interpreter lock while it waits and can crash on odd input. The container imports them just to name them,
so they take and return plain data, and reach the library through `library()`.
"""

from gridcondor.bindings._confinement import can_confine
from gridcondor.bindings._library import Refused, Target, Unreachable, collector, library, schedd, target

__all__ = ["Refused", "Target", "Unreachable", "can_confine", "collector", "library", "schedd", "target"]
