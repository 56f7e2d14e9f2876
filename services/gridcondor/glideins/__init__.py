"""Glide-ins: execute containers that run as another system's jobs, and lend what they get to this pool."""

from gridcondor.glideins._factory import GlideinFactory

__all__ = ["GlideinFactory"]
