"""What a Starter needs of its Startd."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from gridcondor.accounts import Accounts
from gridcondor.classad import ClassAd
from gridcondor.messages.execution import StartJob
from gridcondor.starter._execution import Worker
from gridcondor.starter._light_work import LightWork
from gridcondor.starter._sandbox import ScratchRoot
from gridcondor.starter._usage import UsageKnobs
from gridcontainer.security import Caller


class Seat(NamedTuple):
    """A job's place on a claim."""

    slot: Callable[[], ClassAd]  # As it is now, with the owner's policy.
    claim: list[Any]  # For the Startd to restore the claim from.
    leave: Callable[[], None]
    metered: bool = True  # Whether the slot's memory is the job's limit.


class Site(Worker, Protocol):
    accounts: Accounts
    scratch: ScratchRoot
    light_work: LightWork
    usage_knobs: UsageKnobs

    def admit(self, order: StartJob, caller: Caller) -> StartJob:
        """The order as it is to be carried out."""

    def take_seat(self, claim_id: str | None, starter_id: str, job: ClassAd) -> Seat: ...

    def unlist(self, starter_id: str) -> bool:
        """False if it was not listed."""
