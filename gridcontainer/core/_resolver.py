"""HandleResolver (OGSI §10)."""

import re
import time

from gridcontainer.core._registry import Registry
from gridcontainer.hosting import Service, operation, service_data, split_handle
from gridcontainer.messages import ogsi
from gridcontainer.security import Caller, Level
from gridcontainer.soap import OGSI, Unavailable
from gridcontainer.soap.wsdl import endpoint_definitions

_OTHER_SCHEME = re.compile(r"\s*(?!gsh:)[a-z][a-z0-9+.-]*:", re.IGNORECASE)


def _for_now(absence: Unavailable) -> ogsi.TemporarilyUnavailable:
    """Nothing says when it will be back, so this has only a time to ask again."""
    return ogsi.TemporarilyUnavailable(absence.description, ogsi.Availability(time.time() + 10))


class HandleResolver(Service):
    interface = OGSI["HandleResolver"]

    @operation(Level.READ)
    async def find_by_handle(self, request: ogsi.FindByHandle, caller: Caller) -> ogsi.Located:
        handles = request.handle_set.handles
        # An instance may have handles of other schemes as well; one of ours is enough.
        ours = [handle for handle in handles if not _OTHER_SCHEME.match(handle)]
        if handles and not ours:
            raise ogsi.NoReferencesAvailable(f"this resolver knows only gsh: handles, not {handles[0]}")
        names = set(map(split_handle, ours))
        if len(names) != 1:
            raise ogsi.InvalidHandle(f"the handle set must name one instance, not {len(names)}")
        ((container_id, path),) = names
        if container_id != self.container.id:
            return await self._elsewhere(container_id, request, caller)
        found = self.container.locator(await self._reach(path), caller)
        excluded = request.gsr_exclusion_set.references if request.gsr_exclusion_set else ()
        # An expired reference is no reason to withhold a fresh one to the same address.
        current = (item for item in excluded if item.good_until is None or item.good_until > time.time())
        if found.references[0].address in {reference.address for reference in current}:
            raise ogsi.NoAdditionalReferencesAvailable(f"{path} has no address but the excluded one")
        return ogsi.Located(ogsi.Locator(handles, found.references, found.interfaces))

    async def _reach(self, path: str) -> Service:
        try:
            if self.container.draining:
                raise Unavailable("the container is stopping")
            return await self.container.reach(path)
        except Unavailable as absence:
            raise _for_now(absence) from None

    async def _elsewhere(self, container_id: str, request: ogsi.FindByHandle, caller: Caller) -> ogsi.Located:
        """A head asks its member, whose answer has an address at the head. A member redirects to its head."""
        peers = self.container.peers
        if not peers.head and peers.with_id(container_id):
            try:
                return await peers.port(container_id, self.path, caller).call(request)
            except Unavailable as absence:
                raise _for_now(absence) from None
        registry = self.container.persistent.get("Registry")
        for entry in registry.added.values() if isinstance(registry, Registry) else ():
            if entry.owner not in (None, caller.name):
                continue  # A client that followed it would take its credential to that user's server.
            if f"gsh://{container_id}/HandleResolver" in (resolver := entry.member(caller)).handles:
                raise ogsi.Redirection(f"ask the resolver of {container_id}", ogsi.Located(resolver))
        if peers.head:
            address = f"{peers.head.url}/services/{self.path}"
            reference = ogsi.Reference(endpoint_definitions(self.interface, address))
            resolver = ogsi.Locator((peers.head_handle(self.path),), (reference,))
            raise ogsi.Redirection(f"ask the pool's manager, at {peers.head.url}", ogsi.Located(resolver))
        raise ogsi.NoReferencesAvailable(
            f"the handle is of the container {container_id}, whose resolver is not in the Registry"
        )

    @service_data
    def handle_resolver_schemes(self, caller: Caller) -> tuple[str, ...]:
        return (f"gsh://{self.container.id}/",)
