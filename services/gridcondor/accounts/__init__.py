"""The local accounts that jobs run as, and doing work as one of them. Private."""

from gridcondor.accounts._directory import OWN_ACCOUNT, Account, Accounts

__all__ = ["OWN_ACCOUNT", "Account", "Accounts"]
