"""The parallel universe. A node is a vanilla process; the worker says whether it has Open MPI for it."""

import os
from dataclasses import replace

from gridcondor.universes._api import Attributes, Launch, Universe
from gridcondor.universes._programs import program_named

_DAEMONS = ("orted", "prted")  # Open MPI's, before and from version 5. Other MPIs have an mpirun too.


class Parallel(Universe):
    _folder: str | None = None

    def find(self) -> Attributes:
        launcher = program_named("mpirun") if any(map(program_named, _DAEMONS)) else None
        self._folder = launcher and os.path.dirname(launcher)
        return {"HasOpenMPI": True} if launcher else {}

    def launch(self, launch: Launch) -> Launch:
        """A job does not get the container's PATH, and must find what was advertised."""
        folders = [one for one in launch.environment.get("PATH", "").split(":") if one]
        if not self._folder or self._folder in folders:
            return launch
        return replace(launch, environment={**launch.environment, "PATH": ":".join((*folders, self._folder))})
