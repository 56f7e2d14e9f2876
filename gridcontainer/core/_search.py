"""Finding services in the Registry by a part of their names, and by port type."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from gridcontainer.hosting import Container, GroupEntry, sliced
from gridcontainer.messages.core import (
    FoundService,
    FoundServices,
    InterfaceCount,
    SearchServices,
    ServiceSummary,
    State,
)
from gridcontainer.messages.ogsi import Locator
from gridcontainer.security import Caller
from gridcontainer.soap import Fault, QName, element_name


class _Batch(NamedTuple):
    """Services with the same port types. There may be too many to make a message of each."""

    interfaces: tuple[QName, ...]
    names: Collection[str]
    describe: Callable[[str], FoundService]


async def search(
    container: Container, added: Mapping[str, GroupEntry], request: SearchServices, limit: int, caller: Caller
) -> FoundServices:
    text, skip = (request.text or "").strip().casefold(), request.offset
    counts: Counter[QName] = Counter()
    page: list[FoundService] = []
    total = 0
    async for interfaces, names, describe in sliced(_batches(container, added, text, caller)):
        counts.update(dict.fromkeys(interfaces, len(names)))
        if request.interface is None or request.interface in interfaces:
            page += map(describe, itertools.islice(names, skip, skip + limit - len(page)))
            total, skip = total + len(names), max(skip - len(names), 0)
    tally = (InterfaceCount(name, count) for name, count in sorted(counts.items()) if count)
    return FoundServices(tuple(page), tuple(tally), total)


def _batches(
    container: Container, added: Mapping[str, GroupEntry], text: str, caller: Caller
) -> Iterator[_Batch]:
    own = text.removeprefix(container.handle(""))

    def hosted(cls: type, prefix: str, ids: Collection[str]) -> _Batch:
        if own not in prefix.casefold():
            ids = [one for one in ids if own in f"{prefix}{one}".casefold()]
        kind = container.type_of(cls)
        describe = partial(_hosted, container, caller, kind.documentation, kind.interfaces, prefix)
        return _Batch(kind.interfaces, ids, describe)

    for name, service in sorted(container.persistent.items()):
        yield hosted(type(service), "", [name])
    for cls, instances in [pair for _, pair in sorted(container.transient.items())]:
        if not issubclass(cls, GroupEntry):
            yield hosted(cls, f"{cls.__name__}/", instances)
    seen = set()
    for entry in list(added.values()):
        found = _added(entry, caller)
        # A container that was killed has added its services again, while the old entries last.
        if (key := (entry.owner, found.handle, found.url)) not in seen:
            seen.add(key)
            if any(text in one.casefold() for one in (found.name, found.handle, found.url)):
                yield _Batch(found.interfaces, [found.name], {found.name: found}.__getitem__)


def _hosted(
    container: Container, caller: Caller, about: str, interfaces: tuple[QName, ...], prefix: str, name: str
) -> FoundService:
    deployment = container.deployment_of(path := prefix + name)
    state = deployment.state if deployment else State.RUNNING
    url = f"{caller.base_url}/services/{path}"
    return FoundService(path, container.handle(path), url, about, interfaces, state.value)


def handle_and_url(member: Locator) -> tuple[str, str]:
    """The first of each, or an empty one."""
    handle = member.handles[0] if member.handles else ""
    return handle, next((address for reference in member.references if (address := reference.address)), "")


def _added(entry: GroupEntry, caller: Caller) -> FoundService:
    handle, url = handle_and_url(member := entry.member(caller))
    summary = ServiceSummary(handle or url, url)
    for content in entry.content(caller):
        if content.name == element_name(ServiceSummary):
            with contextlib.suppress(Fault):  # Content is not validated.
                summary = content.decode(ServiceSummary)
    return FoundService(summary.name, handle, url, summary.description, member.interfaces, entry=entry.path)
