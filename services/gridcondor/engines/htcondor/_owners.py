"""The container's users, and the schedd's owners. No I/O but for the system's list of accounts."""

import re

from gridcondor.common.ownership import user_named
from gridcontainer.security import AccountSettings, LocalAccount, account_name
from gridcontainer.soap import NotAuthorized

_OWNER = re.compile(r"\w[\w.-]{0,63}", re.ASCII)


class Owners:
    def __init__(self, settings: AccountSettings, uid_domain: str) -> None:
        self.settings, self._uid_domain = settings, uid_domain
        self._domain, self._own_name = settings.domain or uid_domain, account_name()
        self._users: dict[str, list[str]] = {}
        for user, account in settings.users.items():
            self._users.setdefault(_name_of(account), []).append(user)

    def owner_for(self, user: str) -> str | None:
        """None for the home's own user, whose jobs are those of whoever the pool's token names."""
        name, at, domain = user.partition("@")
        if not at:
            return None
        # Whoever ran jobs under these accounts could read the pool's token.
        by_name = domain == self._domain and name not in ("root", "condor", self._own_name)
        owner = _name_of(self.settings.users.get(user) or (name if by_name else self.settings.shared or ""))
        if not _OWNER.fullmatch(owner):
            raise NotAuthorized(
                f"jobs of {user} cannot run in this pool: neither accounts.users nor"
                f" accounts.domain ({self._domain}) gives them an account"
            )
        return owner

    def user_for(self, schedd_user: str) -> str:
        """Whose is a job that did not come through this container?"""
        owner, _, domain = schedd_user.partition("@")
        if domain != self._uid_domain:
            return schedd_user
        if owner == self._own_name:
            return user_named(owner)
        if len(users := self._users.get(owner, [])) == 1:
            return users[0]
        # The user of that name may have been given another account.
        return owner if (user := f"{owner}@{self._domain}") in self.settings.users else user


def _name_of(account: str) -> str:
    local = LocalAccount.written(account) if ":" in account else None
    return (local and local.name) or account
