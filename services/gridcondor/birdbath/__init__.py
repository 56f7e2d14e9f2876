"""HTCondor's SOAP API, as calls to the pool's own services in the caller's name. See docs/birdbath.md."""

from gridcondor.birdbath._collector import BirdBathCollector
from gridcondor.birdbath._schedd import BirdBathSchedd

__all__ = ["BirdBathCollector", "BirdBathSchedd"]
