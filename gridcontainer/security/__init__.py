"""Who is calling, and what they may do. Private."""

from gridcontainer.security._accounts import AccountSettings, LocalAccount
from gridcontainer.security._audit import Audit
from gridcontainer.security._callers import (
    EVERY_LEVEL,
    HOME,
    Caller,
    Identity,
    Level,
    Origin,
    account_name,
    matches,
    with_implied,
)
from gridcontainer.security._certificates import Certificates, ca_folders
from gridcontainer.security._policy import AccessSettings, is_user_name, is_user_pattern

__all__ = [
    "EVERY_LEVEL",
    "HOME",
    "AccessSettings",
    "AccountSettings",
    "Audit",
    "Caller",
    "Certificates",
    "Identity",
    "Level",
    "LocalAccount",
    "Origin",
    "account_name",
    "ca_folders",
    "is_user_name",
    "is_user_pattern",
    "matches",
    "with_implied",
]
