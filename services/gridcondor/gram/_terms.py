"""What is settled when a ManagedJob is made, and stored with it."""

import posixpath
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from gridcondor.accounts import Accounts
from gridcondor.common.ownership import user_named
from gridcondor.common.patience import PatientPort
from gridcondor.common.queueing import scheduler_for
from gridcondor.transfer import Account
from gridcontainer.hosting import Container


@dataclass(frozen=True)
class Terms:
    """Its root is a folder of the owner's, which lasts as long as the ManagedJob:

    ID/        the session: where the jobs run, unless they ask otherwise
    sent/      what a submitter with no folder here uploaded
    kept/      their outputs
    streams/   streams that were cleaned up, and what has been sent of them
    work/      downloads on their way
    """

    owner: str
    identity: tuple[Any, ...]
    root: str
    folder: str | None  # The submitter's.

    @property
    def user(self) -> str:
        return user_named(self.owner)

    @property
    def session(self) -> str:
        """Its name is the job's id in the languages, and so is unique."""
        return f"{self.root}/{self.root.rpartition('-')[2]}"

    def account(self, container: Container) -> Account:
        """Raises NotAuthorized."""
        return container.shared(Accounts).account_for(self.user)

    def scheduler(self, container: Container) -> PatientPort:
        return scheduler_for(container, self.owner, self.identity)

    def sent(self, name: str) -> str:
        return self._of_the_client("sent", name)

    def kept(self, name: str) -> str:
        return self._of_the_client("kept", name)

    def _of_the_client(self, kind: str, name: str) -> str:
        if self.folder:
            return posixpath.join(self.folder, name)
        return f"{self.root}/{kind}/{_confined(name)}" + "/" * name.endswith("/")


def _confined(name: str) -> str:
    """Any path as one that stays inside a folder. `name_of` undoes it."""
    steps = posixpath.normpath(name).replace("%", "%25").split("/")
    return "/".join({"": "%2F", "..": "%2E%2E"}.get(step, step) for step in steps)


def name_of(confined: str) -> str:
    return "/".join("" if step == "%2F" else unquote(step) for step in confined.split("/"))


@dataclass(frozen=True)
class Order:
    """The request as it came. It is read again after a restart, and dropped at the end."""

    text: str
    source: str
    home: str
    user: str  # The name of the local account.
    variables: dict[str, str] = field(default_factory=dict)
    overrides: dict[str, str] = field(default_factory=dict)
    files: list[dict[str, Any]] = field(default_factory=list)  # FileInfos, whose content is in the spool.


@dataclass
class Receipt:
    """For a repeat of the request."""

    descriptions: list[str]
    warnings: list[str]
    sequence: int = 0
    subscription: str | None = None  # Its path.
