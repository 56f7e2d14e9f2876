"""Which local account a user's jobs and files belong to."""

from dataclasses import dataclass

from gridcontainer.security._callers import account_name
from gridcontainer.settings import BadSetting


@dataclass(frozen=True)
class AccountSettings:
    shared: str | None = None  # For users who have no account of their own.

    def __post_init__(self) -> None:
        if self.shared not in (None, own := account_name()):
            raise BadSetting("shared", f"this container can run jobs only as its own account, {own}")
