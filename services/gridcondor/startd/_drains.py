"""An order to empty the machine. It is stored, since a restart is often what the machine was drained for."""

from typing import NamedTuple

from gridcondor.messages.claims import DrainSpeed
from gridcondor.startd._states import Eviction, Haste
from gridcontainer.hosting import Container

_HASTE = {DrainSpeed.GRACEFUL: Haste.RETIRE, DrainSpeed.QUICK: Haste.VACATE, DrainSpeed.FAST: Haste.KILL}
_SCHEMA = ["CREATE TABLE startd_drain (speed TEXT NOT NULL, resumes INTEGER NOT NULL, reason TEXT NOT NULL)"]


class Drain(NamedTuple):
    speed: DrainSpeed
    resumes: bool  # It ends by itself once the machine is empty.
    reason: str

    @property
    def eviction(self) -> Eviction:
        return Eviction(_HASTE[self.speed], f"the machine is being drained: {self.reason}")


class StoredDrain:
    def __init__(self, container: Container) -> None:
        self._store = container.store
        self._store.migrate("startd", _SCHEMA)

    def load(self) -> Drain | None:
        for speed, resumes, reason in self._store.read("SELECT * FROM startd_drain"):
            return Drain(DrainSpeed(speed), bool(resumes), reason)
        return None

    def save(self, drain: Drain | None) -> None:
        self._store.write("DELETE FROM startd_drain")
        if drain:
            row = (drain.speed.value, drain.resumes, drain.reason)
            self._store.write("INSERT INTO startd_drain VALUES (?, ?, ?)", row)
