"""Shadows that stand for the jobs that HTCondor is running. Private."""

from gridcondor.shadow.htcondor._factory import HTCondorShadowFactory

__all__ = ["HTCondorShadowFactory"]
