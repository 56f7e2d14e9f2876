"""An engine owns a queue and its job ids. The Scheduler stages transactions above one. Private."""

from gridcondor.engines.events import TOPICS
from gridcondor.engines.seam import Engine, Listener, Order, Promise, StagedCluster, Verb

__all__ = ["TOPICS", "Engine", "Listener", "Order", "Promise", "StagedCluster", "Verb"]
