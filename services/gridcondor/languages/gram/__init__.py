"""Requests for managed jobs: Globus RSL, ARC's xRSL and GT4's job XML."""

from ._description import CLIENT, Deletion, JobDescription, JobRequest, Needs, Site, Transfer, scheme_of

__all__ = ["CLIENT", "Deletion", "JobDescription", "JobRequest", "Needs", "Site", "Transfer", "scheme_of"]
