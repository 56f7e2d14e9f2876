"""The Starter: one job on a slot, from its scratch folder to its outputs. Private."""

from gridcondor.starter._errands import end_errands
from gridcondor.starter._note import Note, survivors
from gridcondor.starter._process import vacate_seconds
from gridcondor.starter._sandbox import CREDENTIAL_ATTRIBUTE, ScratchRoot
from gridcondor.starter._seat import Seat
from gridcondor.starter._service import Starter, remove_scratch
from gridcondor.starter._transfer_plugins import METHODS_ATTRIBUTE, TransferPlugins
from gridcondor.starter._usage import UsageKnobs

__all__ = [
    "CREDENTIAL_ATTRIBUTE",
    "METHODS_ATTRIBUTE",
    "Note",
    "ScratchRoot",
    "Seat",
    "Starter",
    "TransferPlugins",
    "UsageKnobs",
    "end_errands",
    "remove_scratch",
    "survivors",
    "vacate_seconds",
]
