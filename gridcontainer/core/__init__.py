"""The services that every container has, deployed like any other. Private."""

from gridcontainer.core._master import Master
from gridcontainer.core._pull_points import PullPointFactory
from gridcontainer.core._registry import Registry
from gridcontainer.core._resolver import HandleResolver
from gridcontainer.core._tokens import TOKEN_PREFIX, IssuedTokens

__all__ = ["TOKEN_PREFIX", "HandleResolver", "IssuedTokens", "Master", "PullPointFactory", "Registry"]
