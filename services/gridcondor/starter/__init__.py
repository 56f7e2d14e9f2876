"""The Starter: one job on a slot, from its scratch folder to its outputs. Private."""

from gridcondor.starter._errands import end_errands, home_of, run_errand
from gridcondor.starter._execution import Execution, Setback
from gridcondor.starter._legs import with_earlier
from gridcondor.starter._light_work import LightWork
from gridcondor.starter._note import Note, survivors
from gridcondor.starter._process import failure_outcome, kill_signal, signal_named, spawn_for, vacate_seconds
from gridcondor.starter._proxy import JobProxy, NoProxy, read_credential
from gridcondor.starter._sandbox import (
    CREDENTIAL_ATTRIBUTE,
    JOB_AD_FILE,
    MACHINE_AD_FILE,
    Sandbox,
    ScratchRoot,
    mark_inputs,
    save_proxy,
)
from gridcondor.starter._seat import Seat
from gridcondor.starter._service import Starter, remove_scratch
from gridcondor.starter._tail import tail_of
from gridcondor.starter._transfer_plugins import METHODS_ATTRIBUTE, TransferPlugins
from gridcondor.starter._usage import UsageKnobs, over_memory, usage_ad

__all__ = [
    "CREDENTIAL_ATTRIBUTE",
    "JOB_AD_FILE",
    "MACHINE_AD_FILE",
    "METHODS_ATTRIBUTE",
    "Execution",
    "JobProxy",
    "LightWork",
    "NoProxy",
    "Note",
    "Sandbox",
    "ScratchRoot",
    "Seat",
    "Setback",
    "Starter",
    "TransferPlugins",
    "UsageKnobs",
    "end_errands",
    "failure_outcome",
    "home_of",
    "kill_signal",
    "mark_inputs",
    "over_memory",
    "read_credential",
    "remove_scratch",
    "run_errand",
    "save_proxy",
    "signal_named",
    "spawn_for",
    "survivors",
    "tail_of",
    "usage_ad",
    "vacate_seconds",
    "with_earlier",
]
