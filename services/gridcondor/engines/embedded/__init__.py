"""The built-in engine: a queue in the container's store, run on slots that it claims."""

from gridcondor.engines.embedded._engine import EmbeddedEngine

__all__ = ["EmbeddedEngine"]
