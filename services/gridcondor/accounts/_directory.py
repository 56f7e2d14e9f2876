"""Which account is whose."""

import logging
import os
import socket
import time

from gridcondor.accounts._workers import Workers
from gridcondor.classad import ClassAd
from gridcondor.machine import HOST
from gridcondor.runner import Limits, Runner, RunnerError, Spawner
from gridcondor.transfer import OWN_ACCOUNT, Account
from gridcontainer.home import Home, HomeError
from gridcontainer.hosting import Container
from gridcontainer.security import AccountSettings, LocalAccount, account_name
from gridcontainer.soap import NotAuthorized

_REMEMBER_SECONDS = 10  # The system may ask a directory server, and we ask several times for each job.

log = logging.getLogger(__name__)

_workers: Workers | None = None  # Like having given up root, a fact about the whole process.


def start_runner(home: Home, account: LocalAccount, settings: AccountSettings) -> socket.socket:
    """The helper that keeps root in a multi-user container."""
    global _workers
    try:
        limits = Limits(settings.lowest_uid, account.uid, account.gid)
        _workers = Workers(Spawner.as_root(home.runner, limits))
    except RunnerError as error:
        raise HomeError(str(error)) from None
    return _workers.spawner.line


class Accounts:
    def __init__(self, container: Container) -> None:
        self._container, self._workers = container, _workers
        self._own_name = account_name()
        self._known: dict[str, Account] = {}
        self._known_under, self._known_until = self._settings(), 0.0
        if self._workers:
            self._workers.patience = lambda: self._settings().patience
        elif container.home.multi_user:
            raise HomeError("no runner was started before root was given up; install gridcontainer again")
        elif self._settings().shared and os.geteuid() == 0:
            log.warning("accounts.shared is root, so everyone who may submit a job has root on this machine")

    @property
    def multi_user(self) -> bool:
        return self._workers is not None

    def _settings(self) -> AccountSettings:
        return self._container.settings.table("accounts", AccountSettings)

    async def connect_runner(self) -> Runner:
        return await Runner.connect(self._container.home.runner, may_start=not self.multi_user)

    def account_of(self, job: ClassAd) -> Account:
        return self.account_for(job.get_str("User") or self._own_name)

    def account_for(self, user: str) -> Account:
        """Raises NotAuthorized, saying why this user's jobs cannot run here."""
        settings, now = self._settings(), time.monotonic()
        if settings is not self._known_under or now > self._known_until:
            self._known, self._known_under, self._known_until = {}, settings, now + _REMEMBER_SECONDS
        if user not in self._known:
            try:
                self._known[user] = self._look_up(user if "@" in user else f"{user}@{HOST}", settings)
            except ValueError as error:
                raise NotAuthorized(f"jobs of {user} cannot run on {HOST}: {error}") from None
        return self._known[user]

    def with_ids(self, ids: tuple[int, int] | None) -> Account:
        """The account that something belongs to already, whatever the settings now say."""
        return Account(ids, None, self._workers) if self._workers else OWN_ACCOUNT

    def _look_up(self, user: str, settings: AccountSettings) -> Account:
        if "$$(" in user:  # It would be rewritten when the job is matched.
            raise ValueError("the name holds $$(")
        if self._workers is None:
            if user == f"{self._own_name}@{HOST}" or settings.shared == self._own_name:
                return OWN_ACCOUNT
            raise ValueError(
                "its container has only its own account to run them as;"
                " the administrator can set accounts.container, or accounts.shared"
            )
        local = _local_account(user, settings)
        self._workers.spawner.limits.groups(local.uid, local.gid)  # The runner would refuse it later.
        return Account((local.uid, local.gid), local.home, self._workers)


def _local_account(user: str, settings: AccountSettings) -> LocalAccount:
    name, _, domain = user.partition("@")
    if user not in settings.users and domain == settings.domain and (local := LocalAccount.named(name)):
        return local
    if (written := settings.users.get(user, settings.shared)) is None:
        raise ValueError("neither accounts.users nor accounts.domain gives them an account")
    if (local := LocalAccount.written(written)) is None:
        raise ValueError(f"their account {written} does not exist")
    return local
