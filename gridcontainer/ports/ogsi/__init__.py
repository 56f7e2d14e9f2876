"""The port types of OGSI 1.0, and the rules that WSRF's port types share with them."""

from gridcontainer.ports.ogsi._admission import admit
from gridcontainer.ports.ogsi._edits import Edit, by_name
from gridcontainer.ports.ogsi._factory import FactoryPort
from gridcontainer.ports.ogsi._grid_service import GridServicePort
from gridcontainer.ports.ogsi._groups import EntryPort, GroupPort, RegistrationPort
from gridcontainer.ports.ogsi._notification import SourcePort, SubscriptionPort
from gridcontainer.ports.ogsi._reading import data_element, read_values

ADAPTERS = (
    GridServicePort,
    FactoryPort,
    GroupPort,
    EntryPort,
    RegistrationPort,
    SourcePort,
    SubscriptionPort,
)

__all__ = ["ADAPTERS", "Edit", "admit", "by_name", "data_element", "read_values"]
