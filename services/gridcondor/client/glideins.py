"""The groups of glide-ins that a pool has."""

from gridcondor.classad import ClassAd
from gridcondor.client.pool import Pool
from gridcondor.messages.common import AdFormat
from gridcondor.messages.glideins import AD_TYPE
from gridcondor.messages.matchmaking import QueryAds


def groups_of(pool: Pool) -> list[ClassAd]:
    """They are in the pool's own Collector, even if their slots are in a private one."""
    handle = f"gsh://{pool.container_id}/Collector" if "Collector" in pool.client.aliases else "Collector"
    return pool.call(QueryAds(AD_TYPE, format=AdFormat.JSON, limit=10_000), handle).parsed()


def coming_glideins(pool: Pool, users: set[str]) -> list[str]:
    """The resources from which these users may yet get slots that the pool's Collector does not show."""
    return sorted(
        {
            group.get_str("GridResource")
            for group in groups_of(pool)
            if group.get_bool("ForEveryone") or group.get_str("User") in users
            if group.get_bool("MoreToCome") or ("Collector" in group and group.get_int("JoinedGlideins"))
        }
    )
