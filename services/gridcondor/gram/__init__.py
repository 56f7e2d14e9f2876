"""Managed jobs, after Globus's GRAM: the factory, its jobs and their file streams. Private."""

from gridcondor.gram._factory import ManagedJobFactory

__all__ = ["ManagedJobFactory"]
