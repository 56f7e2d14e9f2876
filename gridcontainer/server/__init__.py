"""The process around a container: its lock, its listener and its life cycle. Private."""

from gridcontainer.server._process import serve

__all__ = ["serve"]
