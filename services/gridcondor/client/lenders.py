"""The other pools that a container's jobs may flock to."""

from gridcondor.client.pool import Pool
from gridcondor.messages.matchmaking import QueryAds
from gridcontainer.soap import CORE


def lenders_of(pool: Pool) -> list[str]:
    """Their slots are not known here, so a job that no slot of this pool suits may still run."""
    if not (ads := list(pool.ads(QueryAds("Lender")))):
        return []
    container_id = pool.retrying(lambda: pool.client.service_data("Master", CORE["containerId"]))[0].decode(
        str
    )
    own = f"gsh://{container_id}/Flocking"
    return sorted({ad.get_str("Machine") for ad in ads if ad.get_bool("IsGateway") or ad["MyAddress"] == own})
