"""The services that every container has, deployed like any other. Private."""

from gridcontainer.core._master import Master
from gridcontainer.core._pull_points import PullPointFactory
from gridcontainer.core._registry import Registry
from gridcontainer.core._resolver import HandleResolver

__all__ = ["HandleResolver", "Master", "PullPointFactory", "Registry"]
