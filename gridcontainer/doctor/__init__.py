"""Checks of a home and its container, which change nothing. More are in `gridcontainer.checks`. Private."""

from gridcontainer.doctor._disk import check_room, file_system_of
from gridcontainer.doctor._examination import examine
from gridcontainer.doctor._patient import Finding, Patient, Status, failure, fine, warning
from gridcontainer.doctor._store import predates_retention

__all__ = [
    "Finding",
    "Patient",
    "Status",
    "check_room",
    "examine",
    "failure",
    "file_system_of",
    "fine",
    "predates_retention",
    "warning",
]
