"""Job events, pushed to a consumer that only counts them."""

import asyncio
import contextlib
import socket
import statistics
import time

import uvloop
from aiohttp import web

from benchmarks.races.model import OURS, Race, Row
from benchmarks.races.stands import HELD, container
from gridcondor.messages.common import AdAttribute
from gridcondor.messages.scheduler import EditJobs, GetEvents
from gridcontainer.messages import wsn
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.soap import CORE, AnyElement

FROM_THE_START = wsn.Elements((AnyElement.of(0, CORE["startAfter"]),))


class Counter:
    def __init__(self, pool):
        self.pool, self.count, self.arrived = pool, 0, asyncio.Condition()
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.last_arrival = 0.0

    async def take(self, request):
        count = (await request.read()).count(b"</condor:JobEvent>")
        self.last_arrival = time.perf_counter()
        async with self.arrived:
            self.count += count
            self.arrived.notify_all()
        return web.Response(status=202)

    async def until(self, count):
        async with self.arrived:
            await self.arrived.wait_for(lambda: self.count >= count)

    async def call(self, request):
        return await asyncio.to_thread(self.pool.client.call, "Scheduler", request)

    async def subscribe(self, count=1, policy=None, listener=None):
        url = f"http://127.0.0.1:{(listener or self.listener).getsockname()[1]}/"
        for _ in range(count):
            await self.call(wsn.Subscribe(EndpointReference(url), subscription_policy=policy))


@contextlib.asynccontextmanager
async def counter_of(events):
    """A held job has two events."""
    with container() as pool:
        counter, application = Counter(pool), web.Application(client_max_size=2**24)
        pool.submit(f"{HELD}queue {events // 2}")
        application.router.add_post("/", counter.take)
        await (runner := web.AppRunner(application, access_log=None)).setup()
        await web.SockSite(runner, counter.listener).start()
        yield counter
        await runner.cleanup()


async def pushed(events, subscribers):
    async with counter_of(events) as counter:
        began = time.perf_counter()
        await counter.subscribe(subscribers, FROM_THE_START)
        await counter.until(events * subscribers)
        return events * subscribers / (time.perf_counter() - began)


async def pulled(events):
    async with counter_of(events) as counter:
        began, after = time.perf_counter(), 0
        while (page := await counter.call(GetEvents(after))).events:
            after = page.sequence
        return events / (time.perf_counter() - began)


async def latency(changes, dead_subscribers):
    def change(number):
        """When it began, which is after the hand-over to this thread."""
        began = time.perf_counter()
        edit = EditJobs(("1.0",), attributes=(AdAttribute.of("Number", number),))
        counter.pool.client.call("Scheduler", edit)
        return began

    async with counter_of(2) as counter:
        with socket.socket() as nobody:
            nobody.bind(("127.0.0.1", 0))  # Bound and not listening, so every connection is refused.
            await counter.subscribe(dead_subscribers, listener=nobody)
            await counter.subscribe()
            times = []
            for number in range(changes):
                began = await asyncio.to_thread(change, number)
                await counter.until(number + 1)
                times.append(counter.last_arrival - began)
                await asyncio.sleep(0.02)
            return 1000 * statistics.median(times)


def here(sized):
    return {
        "latency": uvloop.run(latency(sized(200), 0)),
        "beside dead": uvloop.run(latency(sized(200), sized(1000))),
        "fan-out": uvloop.run(pushed(2 * sized(500), 100)),
        "pushed": uvloop.run(pushed(2 * sized(10_000), 1)),
        "pulled": uvloop.run(pulled(2 * sized(10_000))),
    }


RACES = (
    Race(
        "events",
        {OURS: here},
        (
            Row("latency", "From sending a change to its notification's arrival", "ms", 3),
            Row("beside dead", "The same beside 1,000 dead subscribers", "ms"),
            Row("fan-out", "Events pushed to 100 subscribers, in all", "events/s", 20_000),
            Row("pushed", "Events pushed to one", "events/s"),
            Row("pulled", "Events read by `GetEvents`", "events/s"),
        ),
    ),
)
