"""The port types of WSRF 1.2. They apply the same rules as OGSI's, and rename the faults."""

from gridcontainer.ports.wsrf._changes import ChangesPort
from gridcontainer.ports.wsrf._document import properties_document
from gridcontainer.ports.wsrf._endpoints import endpoint_of, locator_of
from gridcontainer.ports.wsrf._groups import EntryPort, GroupPort, entry_value
from gridcontainer.ports.wsrf._lifetime import LifetimePort
from gridcontainer.ports.wsrf._properties import PropertiesPort

ADAPTERS = (PropertiesPort, ChangesPort, LifetimePort, GroupPort, EntryPort)

__all__ = ["ADAPTERS", "endpoint_of", "entry_value", "locator_of", "properties_document"]
