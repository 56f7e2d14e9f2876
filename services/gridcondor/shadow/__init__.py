"""The Shadow, which stands for a running job on the submit side, and its Factory. Private."""

from gridcondor.shadow._factory import ShadowFactory

__all__ = ["ShadowFactory"]
