"""What is settled when a DAG starts, and stored with it."""

import os
from dataclasses import dataclass, field
from typing import Any

from gridcondor.accounts import Accounts
from gridcondor.common.ownership import user_named
from gridcondor.common.patience import PatientPort
from gridcondor.common.queueing import pairs, scheduler_for
from gridcondor.messages.workflows import StartDag
from gridcondor.spool import SUBMIT_FOLDER
from gridcondor.transfer import Account
from gridcontainer.hosting import Container
from gridcontainer.security import Caller
from gridcontainer.soap import InvalidRequest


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
        return scheduler_for(container, self.owner, self.identity)


def terms_of(request: StartDag, caller: Caller) -> Terms:
    folder = request.folder or (SUBMIT_FOLDER if request.files else "")
    if not folder.startswith("/") or not request.dag_file:
        raise InvalidRequest("give a dagFile, and either its files or the absolute path of its folder")
    return Terms(
        caller.name,
        caller.identity.record(),
        request.dag_file,
        folder,
        {"PATH": os.defpath, **pairs(request.environments, "environment")},
        pairs(request.variables, "variable"),
        pairs(request.overrides, "override"),
        pairs(request.knobs, "knob"),
        request.fit,
        request.force,
        request.hold,
        request.submission_id,
    )
