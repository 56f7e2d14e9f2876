"""The engine's own questions to the schedd, and its ads as ours."""

import contextlib
import json
from collections.abc import Collection

from gridcondor.bindings import queue
from gridcondor.classad import ClassAd, ClassAdSyntaxError, from_json_object
from gridcondor.common.job_ids import JobId
from gridcondor.common.ownership import USER
from gridcondor.engines.htcondor._constraints import naming
from gridcondor.engines.htcondor._owners import Owners
from gridcondor.engines.htcondor._tables import SiteTables
from gridcondor.site import Lane, Site
from gridcontainer.hosting import sliced
from gridcontainer.security import AccountSettings

_JOBS_PER_LOOKUP = 2000


class Schedd:
    def __init__(self, site: Site, tables: SiteTables) -> None:
        self.site, self._tables = site, tables
        self._configuration: tuple[object, queue.Configuration] | None = None
        self._owners: Owners | None = None

    async def configuration(self) -> queue.Configuration:
        if self._configuration is None or self._configuration[0] is not self.site.settings:
            self._configuration = self.site.settings, await self.site.calls.call(queue.configuration)
            self._owners = None
        return self._configuration[1]

    async def owners(self) -> Owners:
        domain = (await self.configuration()).uid_domain
        settings = self.site.container.settings.table("accounts", AccountSettings)
        if self._owners is None or self._owners.settings is not settings:
            self._owners = Owners(settings, domain)
        return self._owners

    def user_of(self, owners: Owners, cluster: int, schedd_user: str) -> str:
        origin = self._tables.origins[cluster]
        # The id may be another's by now.
        if origin and (not schedd_user or origin.owner in (None, schedd_user.partition("@")[0])):
            return origin.user
        return owners.user_for(schedd_user)

    async def queued(self, lane: Lane, job_ids: Collection[JobId]) -> dict[JobId, ClassAd]:
        ads: dict[JobId, ClassAd] = {}
        ordered = sorted(job_ids)
        for start in range(0, len(ordered), _JOBS_PER_LOOKUP):
            rows, _ = await lane.call(queue.query, naming(ordered[start : start + _JOBS_PER_LOOKUP]), ())
            ads |= await self.ads_of(rows)
        return ads

    async def finished(self, lane: Lane, job_ids: Collection[JobId]) -> dict[JobId, ClassAd]:
        return await self.ads_of(await self.history(lane, naming(job_ids), len(job_ids))) if job_ids else {}

    async def history(self, lane: Lane, constraint: str, most: int) -> list[queue.Row]:
        return await lane.call(queue.history, constraint, (), most) or []

    async def ads_of(self, rows: list[queue.Row]) -> dict[JobId, ClassAd]:
        ads, owners = {}, await self.owners()
        async for row in sliced(rows):
            ad = ads[JobId(row.cluster, row.proc)] = readable(row.text)
            origin = self._tables.origins[row.cluster]
            ad.update(
                {
                    USER: self.user_of(owners, row.cluster, row.user),
                    "Spooled": bool(origin and origin.spooled),
                }
            )
        return ads


def readable(text: str) -> ClassAd:
    """An attribute that is past our limits is left out."""
    with contextlib.suppress(ClassAdSyntaxError, RecursionError):
        return from_json_object(json.loads(text))
    ad = ClassAd()
    with contextlib.suppress(RecursionError):
        for name, value in json.loads(text).items():
            with contextlib.suppress(ClassAdSyntaxError):
                ad.update(from_json_object({name: value}))
    return ad
