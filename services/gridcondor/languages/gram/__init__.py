"""Requests for managed jobs: Globus RSL, ARC's xRSL and GT4's job XML."""

from ._ads import job_ads
from ._description import (
    CLIENT,
    Deletion,
    JobDescription,
    JobRequest,
    Needs,
    Site,
    Transfer,
    is_within,
    scheme_of,
)
from ._needs import requirements_of
from ._request import impossible_transfers, read_request
from ._understood import understood

__all__ = [
    "CLIENT",
    "Deletion",
    "JobDescription",
    "JobRequest",
    "Needs",
    "Site",
    "Transfer",
    "impossible_transfers",
    "is_within",
    "job_ads",
    "read_request",
    "requirements_of",
    "scheme_of",
    "understood",
]
