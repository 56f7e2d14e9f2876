"""Keeping this container's services listed in other containers' registries, by leases that it renews."""

import asyncio
import contextlib
import logging
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from yarl import URL

from gridcontainer.events import Outside, Unusable
from gridcontainer.home import is_loopback
from gridcontainer.hosting import Container, Service
from gridcontainer.messages.core import ServiceSummary
from gridcontainer.messages.ogsi import NoReferencesAvailable
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.messages.wsrf_groups import Add, Content
from gridcontainer.messages.wsrf_lifetime import Destroy, SetTerminationTime
from gridcontainer.settings import BadSetting
from gridcontainer.soap import OGSI, AnyElement, Fault, Request, Unavailable
from gridinput.text import NotText, text_of

T = TypeVar("T")

_LEASE_SECONDS = 300
_RENEWAL_SECONDS = 60
_PARTING_SECONDS = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RegistrySettings:
    join: dict[str, str] = field(default_factory=dict)  # A container's URL, and a file with a token for it.

    def __post_init__(self) -> None:
        for url, file in self.join.items():
            if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~-]*)?", url) or not _host_in(url):
                raise BadSetting("join", f"{url!r} is not an address like https://HOST:PORT")
            if url.startswith("http:") and not is_loopback(_host_in(url)):
                raise BadSetting("join", f"a token would cross the network to {url} in the clear; use https")
            if not Path(file).is_absolute():
                raise BadSetting("join", f"give the absolute path of a file with a token for {url}")


def _host_in(url: str) -> str:
    try:
        return URL(url).host or ""
    except ValueError:
        return ""


class Listing:
    """In one registry."""

    def __init__(self, container: Container, url: str, token_file: str) -> None:
        self._container, self.url, self._token_file = container, url.rstrip("/"), Path(token_file)
        self._entries: dict[str, str] = {}  # Their paths over there, by our services' names.
        self.problem: str | None = None

    async def keep(self, registry: Service) -> None:
        pause = 0.5
        while True:
            try:
                await self._renew()
                problem, pause = None, _RENEWAL_SECONDS
            except Fault as fault:
                problem, pause = f"{self.url}: {fault.description}", min(2 * pause, _RENEWAL_SECONDS)
            if problem != self.problem:
                self.problem = problem
                log.warning("joining a registry: %s", problem or f"{self.url} answers again")
                registry.changed()
            await asyncio.sleep(pause)

    async def withdraw(self) -> None:
        with contextlib.suppress(Fault, TimeoutError):
            async with asyncio.timeout(_PARTING_SECONDS):
                while self._entries:
                    await self._call(self._entries.popitem()[1], Destroy())

    async def _renew(self) -> None:
        lease = SetTerminationTime(requested_lifetime_duration=f"PT{_LEASE_SECONDS}S")
        for name, service in list(self._container.persistent.items()):
            try:
                if name in self._entries:
                    await self._call(self._entries[name], lease)
                    continue
            except NoReferencesAvailable:
                pass
            added = await self._call("Registry", self._addition(service))
            self._entries[name] = added.service_group_entry_reference.address.rpartition("/services/")[2]

    def _addition(self, service: Service) -> Add:
        container, kind = self._container, self._container.type_of(type(service))
        base = (
            container.settings.written.get("container", {}).get("public_url") or container.process.named_url
        )
        url = f"{str(base).rstrip('/')}/services/{service.path}"
        interfaces = (AnyElement.of(name, OGSI["interface"]) for name in kind.interfaces)
        summary = AnyElement.of(ServiceSummary(service.path, url, kind.documentation))
        return Add(
            EndpointReference.of(url, service.handle, *interfaces),
            Content((summary, *service.registry_content())),
            time.time() + _LEASE_SECONDS,
        )

    async def _call(self, service: str, request: Request[T]) -> T:
        try:
            token = text_of(self._token_file.read_bytes()).strip()
        except NotText:
            token = ""
        except OSError as error:
            raise Unavailable(f"cannot read {self._token_file}: {error.strerror}") from None
        if not re.fullmatch(r"[!-~]+", token):
            raise Unavailable(f"{self._token_file} does not hold one token")
        try:
            return await self._container.shared(Outside).call(self.url, service, request, token)
        except Unusable as problem:
            raise Unavailable(str(problem)) from None
