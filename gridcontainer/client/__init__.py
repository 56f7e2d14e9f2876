"""A blocking client that starts fast, and the starting and stopping of a home's container. Private."""

from gridcontainer.client._client import Client, NoContainer, Unreachable
from gridcontainer.client._launch import SharedContainer, start_detached

__all__ = ["Client", "NoContainer", "SharedContainer", "Unreachable", "start_detached"]
