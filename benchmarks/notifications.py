"""How fast job events reach consumers, and what dead ones cost: python benchmarks/notifications.py"""

import argparse
import asyncio
import contextlib
import os
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from aiohttp import web
from jobs import COMMAND, spread

from gridcondor.messages.common import AdAttribute
from gridcondor.messages.scheduler import EditJobs, GetEvents, Submit
from gridcontainer.client import Client
from gridcontainer.home import Home
from gridcontainer.messages import wsn
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.soap import CORE, AnyElement

FROM_THE_START = wsn.Elements((AnyElement.of(0, CORE["startAfter"]),))


class Bench:
    """A container of its own, and a consumer that only counts."""

    def __init__(self, home):
        self.client, self.process = Client(home=home), psutil.Process(home.address().pid)
        self.count, self.arrived = 0, asyncio.Condition()

    async def take(self, request):
        count = (await request.read()).count(b"</condor:JobEvent>")
        async with self.arrived:
            self.count += count
            self.arrived.notify_all()
        return web.Response(status=202)

    async def until(self, count):
        async with self.arrived:
            await self.arrived.wait_for(lambda: self.count >= count)

    async def call(self, request):
        return await asyncio.to_thread(self.client.call, "Scheduler", request)

    async def make_events(self, count):
        return await self.call(
            Submit(f"executable = /bin/true\ntransfer_executable = false\nqueue {count // 2}", hold=True)
        )

    async def subscribe(self, url, count=1, policy=None):
        for _ in range(count):
            await self.call(wsn.Subscribe(EndpointReference(url), subscription_policy=policy))


@contextlib.asynccontextmanager
async def bench():
    # Under the working directory, since /tmp may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=".") as name:
        home = Path(name).absolute() / "home"
        environment = {**os.environ, "GRIDCONTAINER_HOME": str(home), "GRIDCONTAINER_URL": ""}
        subprocess.run([COMMAND, "up", "--detach"], env=environment, check=True, capture_output=True)
        made, application = Bench(Home(home)), web.Application(client_max_size=2**24)
        application.router.add_post("/", made.take)
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        await web.SockSite(runner, listener := socket.create_server(("127.0.0.1", 0), backlog=1024)).start()
        try:
            yield made, f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            await runner.cleanup()
            subprocess.run([COMMAND, "down"], env=environment, check=True, capture_output=True)


async def pushed(events, subscribers):
    async with bench() as (one, url):
        await one.make_events(events)
        began = time.perf_counter()
        await one.subscribe(url, subscribers, FROM_THE_START)
        await one.until(events * subscribers)
        return events * subscribers / (time.perf_counter() - began)


async def pulled(events):
    async with bench() as (one, _):
        await one.make_events(events)
        began, after = time.perf_counter(), 0
        while (page := await one.call(GetEvents(after))).events:
            after = page.sequence
        return events / (time.perf_counter() - began)


async def latency(dead_subscribers):
    """Milliseconds from sending a change to its arrival, and the container's megabytes."""
    async with bench() as (one, url):
        with socket.socket() as nobody:
            nobody.bind(("127.0.0.1", 0))  # Bound and not listening, so every connection is refused.
            await one.subscribe(f"http://127.0.0.1:{nobody.getsockname()[1]}/", dead_subscribers)
            job_id = (await one.make_events(10_000)).job_ids[0]
            await one.subscribe(url)
            times = []
            for number in range(300):
                began = time.perf_counter()
                await one.call(EditJobs((job_id,), attributes=(AdAttribute.of("Number", number),)))
                await one.until(number + 1)
                times.append(1000 * (time.perf_counter() - began))
                await asyncio.sleep(0.02)
            return (
                statistics.median(times),
                statistics.quantiles(times, n=100)[-1],
                one.process.memory_info().rss / 1e6,
            )


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = range(parser.parse_args().rounds)
    for events, subscribers in (20_000, 1), (1000, 100):
        rates = [await pushed(events, subscribers) for _ in rounds]
        print(f"{events:,} events pushed to {subscribers}: {spread(rates, ',.0f')} messages/s", flush=True)
    print(f"20,000 events by GetEvents: {spread([await pulled(20_000) for _ in rounds], ',.0f')} events/s")
    for dead in 0, 1000:
        median, worst, memory = zip(*[await latency(dead) for _ in rounds], strict=True)
        print(
            f"Beside {dead:,} dead subscribers: median {spread(median, '.1f')} ms,"
            f" 99th percentile {spread(worst, '.1f')} ms, {spread(memory, '.0f')} MB",
            flush=True,
        )


if __name__ == "__main__":
    asyncio.run(main())
