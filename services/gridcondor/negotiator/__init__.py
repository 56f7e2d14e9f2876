"""The Negotiator: it tells schedulers which slots to claim. Private."""

from gridcondor.negotiator._service import Negotiator

__all__ = ["Negotiator"]
