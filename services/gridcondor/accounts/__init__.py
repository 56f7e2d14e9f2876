"""The local accounts that jobs run as, and the workers that do file work as them. Private."""

from gridcondor.accounts._directory import Accounts, start_runner

__all__ = ["Accounts", "start_runner"]
