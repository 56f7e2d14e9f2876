"""The Collector: the ads of a pool, held in memory for as long as their senders renew them. Private."""

from gridcondor.collector._private import CollectorFactory
from gridcondor.collector._service import Collector

__all__ = ["Collector", "CollectorFactory"]
