"""Who is calling, and what they may do. Private."""

from gridcontainer.security._callers import Caller, Level, account_name
from gridcontainer.security._tokens import TokenAuthenticator

__all__ = ["Caller", "Level", "TokenAuthenticator", "account_name"]
