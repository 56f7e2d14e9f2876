"""The Starter: one job on a slot, from its scratch folder to its outputs. Private."""

from gridcondor.starter._note import Note
from gridcondor.starter._sandbox import ScratchRoot
from gridcondor.starter._service import Seat, Starter, remove_scratch

__all__ = ["Note", "ScratchRoot", "Seat", "Starter", "remove_scratch"]
