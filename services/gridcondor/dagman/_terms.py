"""What is settled when a DAG starts, and stored with it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gridcondor.accounts import Accounts
from gridcondor.common.ownership import user_named
from gridcondor.common.patience import PatientPort
from gridcondor.messages.workflows import StartDag
from gridcondor.spool import SUBMIT_FOLDER
from gridcondor.transfer import Account
from gridcontainer.hosting import Container
from gridcontainer.security import Caller, Identity, Level
from gridcontainer.soap import InvalidRequest


def own_scheduler(container: Container) -> PatientPort:
    """In the container's name, for what must work even if the owner has since been barred."""
    return PatientPort(container.port(container.handle("Scheduler")))


@dataclass(frozen=True)
class Terms:
    owner: str
    identity: tuple[Any, ...]
    file: str
    folder: str
    environment: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    overrides: dict[str, str] = field(default_factory=dict)
    knobs: dict[str, str] = field(default_factory=dict)
    fit: bool = False
    force: bool = False
    hold: bool = False
    key: str | None = None  # The client's submission id.
    real_path: str = ""
    resumed_from: str | None = None
    sandbox: str | None = None  # It holds the folders of the submitter's machine, by their whole paths.
    # Of a sub-DAG.
    parent: str | None = None
    node: str = ""
    depth: int = 0
    priority: int = 0
    inherited: dict[str, str | int] = field(default_factory=dict)  # Attributes from the DAGs above.

    @property
    def log(self) -> str:
        return f"{self.file}.dagman.out"

    def path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    def account(self, container: Container) -> Account:
        """Raises NotAuthorized."""
        return container.shared(Accounts).account_for(user_named(self.owner))

    def scheduler(self, container: Container) -> PatientPort:
        """In the owner's name, which goes on after their credential has expired, as their jobs do."""
        caller = replace(container.own_caller, name=self.owner, identity=Identity.restore(self.identity))
        if "@" in self.owner:  # Otherwise it is the home's token, which owns its jobs as the administrator.
            caller = replace(caller, levels=frozenset({Level.READ, Level.WRITE}))
        return PatientPort(container.port_as(caller, "Scheduler"))


def _pairs(texts: Sequence[str], what: str) -> dict[str, str]:
    for text in texts:
        if "=" not in text[1:]:
            raise InvalidRequest(f"each {what} must be NAME=VALUE, and {text[:100]!r} is not")
    return {name: value for name, _, value in (text.partition("=") for text in texts)}


def terms_of(request: StartDag, caller: Caller) -> Terms:
    folder = request.folder or (SUBMIT_FOLDER if request.files else "")
    if not folder.startswith("/") or not request.dag_file:
        raise InvalidRequest("give a dagFile, and either its files or the absolute path of its folder")
    return Terms(
        caller.name,
        caller.identity.record(),
        request.dag_file,
        folder,
        {"PATH": os.defpath, **_pairs(request.environments, "environment")},
        _pairs(request.variables, "variable"),
        _pairs(request.overrides, "override"),
        _pairs(request.knobs, "knob"),
        request.fit,
        request.force,
        request.hold,
        request.submission_id,
    )
