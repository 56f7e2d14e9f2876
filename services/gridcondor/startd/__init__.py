"""The Startd: this machine's slots, the claims on them, and the Factory of Starters. Private."""

from gridcondor.startd._service import Startd

__all__ = ["Startd"]
