"""The Accountant. These two names are public, for a replacement: see `docs/fair-share.md`."""

from gridcondor.accountant._accounts import Account
from gridcondor.accountant._service import Accountant

__all__ = ["Account", "Accountant"]
