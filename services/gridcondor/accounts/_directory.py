from dataclasses import dataclass

from gridcondor.machine import HOST
from gridcontainer.hosting import Container
from gridcontainer.security import AccountSettings, account_name
from gridcontainer.soap import NotAuthorized


@dataclass(frozen=True)
class Account:
    pass


OWN_ACCOUNT = Account()


class Accounts:
    def __init__(self, container: Container) -> None:
        self._container = container
        self._own_names = (own := account_name(), f"{own}@{HOST}")
        self._settings()

    def _settings(self) -> AccountSettings:
        return self._container.settings.table("accounts", AccountSettings)

    def account_for(self, user: str) -> Account:
        """Raises NotAuthorized, saying why this user's jobs cannot run here."""
        if user in self._own_names or self._settings().shared:
            return OWN_ACCOUNT
        raise NotAuthorized(
            f"jobs of {user} cannot run on {HOST}: its container has only its own account to run them as;"
            " the administrator can set accounts.container, or accounts.shared"
        )
