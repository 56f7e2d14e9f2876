"""The port types of OGSI 1.0."""

from gridcontainer.ports.ogsi._factory import FactoryPort
from gridcontainer.ports.ogsi._grid_service import GridServicePort
from gridcontainer.ports.ogsi._groups import EntryPort, GroupPort, RegistrationPort

ADAPTERS = (GridServicePort, FactoryPort, GroupPort, EntryPort, RegistrationPort)

__all__ = ["ADAPTERS"]
