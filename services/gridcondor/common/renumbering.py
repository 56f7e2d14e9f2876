"""`$(Cluster)` where the queue gives a cluster its id only at the commit, as HTCondor's does. No I/O.

The submit file is expanded with a provisional id, long enough to occur nowhere by chance.
"""

from gridcondor.classad import ClassAd, parse_value, unparse

PROVISIONAL_IDS = range(2_000_000_001, 2**31)  # BirdBath's ids have 32 bits.
PROVISIONAL = "GridContainerCluster"  # In the schedd's ad, where the job's owner could edit it.
RENUMBER = "GridContainerRenumber"


def ask_to_renumber(common: ClassAd, cluster_id: int) -> None:
    """A client that does not ask keeps whatever names it has made from the provisional id."""
    if cluster_id in PROVISIONAL_IDS:
        common[RENUMBER] = True


def renumber(ad: ClassAd, provisional: int, final: int) -> None:
    """Change the ad's own attributes."""
    for name, value in list(ad.own().items()):
        if str(provisional) in (text := unparse(value)):
            ad[name] = parse_value(text.replace(str(provisional), str(final)))
