"""The Accountant: users' usage and priorities."""

from gridcondor.accountant._accounts import Account
from gridcondor.accountant._service import Accountant

__all__ = ["Account", "Accountant"]
