"""Sending a stream to a URL as it grows.

A file is appended to. No other kind of URL can be, so what there is of the stream is uploaded again, with
pauses that keep this to a tenth of the time. Only the failure of the last upload counts.
"""

import asyncio
import contextlib
import hashlib
import time
from urllib.parse import unquote, urlsplit

from gridcondor.gram import _files
from gridcondor.gram._staging import target_path
from gridcondor.gram._states import Delivery
from gridcondor.gram._streams import FileStream, spare_path
from gridcondor.gram._transfers import PROBLEMS, Transfers, explained
from gridcondor.languages import excerpt
from gridcondor.languages.gram import scheme_of
from gridcondor.languages.submit import without_secrets
from gridcondor.transfer import Move, as_user
from gridcontainer.soap import InvalidRequest, LimitExceeded, NotFound

MAX_PER_STREAM = 8
MAX_URL_CHARACTERS = 8000

_SHORTEST_PAUSE_SECONDS = 0.25
_PAUSE_PER_SECOND_OF_WORK = 9


class Deliveries:
    def __init__(self, transfers: Transfers) -> None:
        self._transfers = transfers
        self._tasks: dict[Delivery, asyncio.Task[None]] = {}

    async def start(self, stream: FileStream, url: str, offset: int) -> Delivery:
        methods = await self._transfers.methods()
        if scheme_of(url) not in methods or (scheme_of(url) == "file" and not _path_of(url)):
            shown = excerpt(without_secrets(url))
            raise InvalidRequest(
                f"a stream can go to a URL of {', '.join(methods) or 'no kind'}, and not to {shown}"
            )
        if offset < 0:
            raise InvalidRequest("offset cannot be negative")
        if earlier := next((one for one in stream.deliveries if one.url == url), None):
            return earlier
        if len(stream.deliveries) >= MAX_PER_STREAM or len(url) > MAX_URL_CHARACTERS:
            raise LimitExceeded(
                f"a stream goes to at most {MAX_PER_STREAM} URLs, of {MAX_URL_CHARACTERS:,} characters"
            )
        stream.part.deliveries.append(delivery := Delivery(stream.name, url, offset, offset))
        stream.record.save(stream.part)
        self.resume(stream)
        return delivery

    async def stop(self, stream: FileStream, url: str) -> Delivery:
        if not (
            found := next(
                (one for one in stream.deliveries if url in (one.url, without_secrets(one.url))), None
            )
        ):
            raise NotFound(f"{stream.path} is not being sent to {excerpt(without_secrets(url))}")
        stream.part.deliveries.remove(found)
        stream.record.save(stream.part)
        await self.abandon([found])
        return found

    def resume(self, stream: FileStream) -> None:
        for delivery in stream.deliveries:
            if not delivery.done and delivery not in self._tasks:
                self._tasks[delivery] = stream.container.spawn(self._deliver(stream, delivery))

    async def abandon(self, deliveries: list[Delivery]) -> None:
        for task in (tasks := [self._tasks.pop(one) for one in deliveries if one in self._tasks]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _deliver(self, stream: FileStream, delivery: Delivery) -> None:
        await stream.container.store.committed()
        while not delivery.done:
            await self._send_more(stream, delivery)
        del self._tasks[delivery]

    async def _send_more(self, stream: FileStream, delivery: Delivery) -> None:
        part, record = stream.part, stream.record
        with contextlib.suppress(*PROBLEMS):  # Sending will say what is wrong.
            while (
                not part.is_silent
                and (await stream.read(delivery.offset, 0, 60)).chunk.size <= delivery.offset
            ):
                pass
        last, began = part.is_silent, time.monotonic()
        try:
            delivery.offset, delivery.fault = await self._send(stream, delivery), None
        except PROBLEMS as error:
            delivery.fault = explained(error, f"cannot send {stream.name} to {without_secrets(delivery.url)}")
        delivery.done = last and not (delivery.fault and stream.container.draining)
        record.save(part)
        stream.changed()
        pause = max((time.monotonic() - began) * _PAUSE_PER_SECOND_OF_WORK, _SHORTEST_PAUSE_SECONDS)
        await record.part_changed[part.number].until(lambda: delivery.done or part.is_silent != last, pause)

    async def _send(self, stream: FileStream, delivery: Delivery) -> int:
        terms, url = stream.record.terms, delivery.url
        path = _path_of(url) if scheme_of(url) else target_path(terms, url)
        name = hashlib.sha256(url.encode(errors="replace")).hexdigest()[:16]
        copy = path or f"{spare_path(terms, stream.part, stream.name)}-{name}/{stream.name}"
        account = terms.account(stream.container)
        offset = await as_user(account, _files.mirror, stream.paths, delivery.start, delivery.offset, copy)
        if not path:
            await self._transfers.move(terms, stream.part.credential, [Move(url, copy)], upload=True)
        return offset


def _path_of(url: str) -> str:
    """Empty unless it is a file of this machine."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    is_here = parts.scheme == "file" and parts.netloc in ("", "localhost") and "%00" not in parts.path
    return unquote(parts.path, errors="surrogateescape") if is_here else ""
