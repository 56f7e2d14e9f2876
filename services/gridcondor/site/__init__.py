"""The way to a real HTCondor pool: its settings, the processes that call it, and shared answers. Private."""

from gridcondor.site._answers import FRESH_SECONDS, Answers
from gridcondor.site._mirror import Mirror, MirroredAd, Version, read_ad
from gridcondor.site._settings import SiteSettings
from gridcondor.site._workers import Lane, Site, SiteRefusal

__all__ = [
    "FRESH_SECONDS",
    "Answers",
    "Lane",
    "Mirror",
    "MirroredAd",
    "Site",
    "SiteRefusal",
    "SiteSettings",
    "Version",
    "read_ad",
]
