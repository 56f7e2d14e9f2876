"""The way to a real HTCondor pool: its settings, the processes that call it, and shared answers. Private."""

from gridcondor.site._answers import Answers
from gridcondor.site._settings import SiteSettings
from gridcondor.site._workers import Lane, Site, SiteRefusal

__all__ = ["Answers", "Lane", "Site", "SiteRefusal", "SiteSettings"]
