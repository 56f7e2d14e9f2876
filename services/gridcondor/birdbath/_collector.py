from collections.abc import Mapping
from typing import ClassVar

from gridcondor.birdbath._ads import Items, read_ad, read_constraint, write_ad
from gridcondor.birdbath._daemon import Daemon
from gridcondor.birdbath._status import success
from gridcondor.common.pages import each_ad
from gridcondor.messages import birdbath
from gridcondor.messages.birdbath import BIRDBATH, AdsReply, AdType, Array, InsertReply
from gridcondor.messages.common import Ad
from gridcondor.messages.matchmaking import Advertise, QueryAds
from gridcontainer.hosting import operation
from gridcontainer.security import Caller, Level
from gridcontainer.soap import QName

_MY_TYPES = {
    AdType.STARTD: "Machine",
    AdType.QUILL: "Database",
    AdType.SCHEDD: "Scheduler",
    AdType.SUBMITTOR: "Submitter",
    AdType.LICENSE: "License",
    AdType.MASTER: "DaemonMaster",
    AdType.CKPTSRVR: "CkptServer",
    AdType.COLLECTOR: "Collector",
    AdType.STORAGE: "Storage",
    AdType.NEGOTIATOR: "Negotiator",
    AdType.HAD: "HAD",
}


class BirdBathCollector(Daemon):
    interface = BIRDBATH["BirdBathCollector"]
    aliases: ClassVar[Mapping[str, QName]] = {"/birdbath/collector": BIRDBATH["condorCollector"]}
    relays_to = ("Collector",)

    @operation(Level.DAEMON)
    async def insert_ad(self, request: birdbath.InsertAd, caller: Caller) -> InsertReply:
        ad = read_ad(request.ad)
        ad["MyType"] = _MY_TYPES.get(request.type) or ad.get_str("MyType") or "Generic"
        if "Name" not in ad and "Machine" in ad:
            ad["Name"] = ad["Machine"]
        await self.container.port_as(caller, "Collector").call(Advertise((Ad(text=ad),)))
        return InsertReply(success())

    async def _query(self, kind: AdType | None, request: birdbath.QueryAnyAds, caller: Caller) -> AdsReply:
        query = QueryAds(_MY_TYPES[kind] if kind else None, str(read_constraint(request.constraint)))
        ads, items = each_ad(self.container.port_as(caller, "Collector"), query), Items()
        return AdsReply(Array(tuple([items.write(write_ad(ad)) async for ad in ads])))

    @operation(Level.READ)
    async def query_any_ads(self, request: birdbath.QueryAnyAds, caller: Caller) -> AdsReply:
        return await self._query(None, request, caller)

    @operation(Level.READ)
    async def query_startd_ads(self, request: birdbath.QueryStartdAds, caller: Caller) -> AdsReply:
        return await self._query(AdType.STARTD, request, caller)

    @operation(Level.READ)
    async def query_schedd_ads(self, request: birdbath.QueryScheddAds, caller: Caller) -> AdsReply:
        return await self._query(AdType.SCHEDD, request, caller)

    @operation(Level.READ)
    async def query_master_ads(self, request: birdbath.QueryMasterAds, caller: Caller) -> AdsReply:
        return await self._query(AdType.MASTER, request, caller)

    @operation(Level.READ)
    async def query_submittor_ads(self, request: birdbath.QuerySubmittorAds, caller: Caller) -> AdsReply:
        return await self._query(AdType.SUBMITTOR, request, caller)

    @operation(Level.READ)
    async def query_license_ads(self, request: birdbath.QueryLicenseAds, caller: Caller) -> AdsReply:
        return await self._query(AdType.LICENSE, request, caller)

    @operation(Level.READ)
    async def query_storage_ads(self, request: birdbath.QueryStorageAds, caller: Caller) -> AdsReply:
        return await self._query(AdType.STORAGE, request, caller)
