"""The event log: an outbox that commits with the changes it describes. Private."""

from gridcontainer.events._log import Event, EventLog

__all__ = ["Event", "EventLog"]
