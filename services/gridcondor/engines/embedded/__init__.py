"""The built-in engine: a queue in the container's store, run on slots that it claims."""

from gridcondor.engines.embedded._engine import EmbeddedEngine
from gridcondor.engines.embedded._events import TOPICS
from gridcondor.engines.embedded._states import Cause, Stimulus

__all__ = ["TOPICS", "Cause", "EmbeddedEngine", "Stimulus"]
