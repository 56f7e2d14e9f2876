"""The counter of examples/counter in a real container: python benchmarks/authored.py"""

import argparse
import asyncio
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import aiohttp
import psutil

from gridcontainer.client import Client, start_detached
from gridcontainer.home import Home
from gridcontainer.messages import core

COUNTER = Path(__file__).parent.parent / "examples/counter/counter.py"
ENVELOPE = '<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>{}</e:Body></e:Envelope>'
ADD = '<add xmlns="urn:example:counter"><amount>1</amount></add>'
CREATE = '<createCounter xmlns="urn:example:counter"/>'
CALLERS = 32


class Bench:
    def __init__(self, folder):
        self.home, self.file = Home(folder / "home"), Path(shutil.copy(COUNTER, folder))
        self.client = Client(home=self.home)

    def up(self):
        settings = {"services": [], "extra_services": [f"{self.file}:Counter"], "reload_code": True}
        self.url = start_detached(self.home, None, {f"container.{key}": one for key, one in settings.items()})
        self.process = psutil.Process(self.home.address().pid)

    def down(self):
        address = self.home.address()
        self.client.call("Master", core.Shutdown())
        self.home.wait_until_gone(address)

    async def post(self, url, body):
        async with self.session.post(url, data=ENVELOPE.format(body)) as reply:
            text = await reply.text()
            assert reply.status == 200, text
            return text

    async def create(self):
        reply = await self.post(f"{self.url}/services/CounterFactory", CREATE)
        return reply.partition("url>")[2].partition("<")[0]

    async def rate(self, label, count, calls):
        async def repeat(call):
            for _ in range(count // len(calls)):
                await call()

        began, cpu = time.perf_counter(), sum(self.process.cpu_times()[:2])
        await asyncio.gather(*map(repeat, calls))
        seconds, cpu = time.perf_counter() - began, sum(self.process.cpu_times()[:2]) - cpu
        print(f"{label}: {count / seconds:,.0f}/s, {cpu / count * 1e6:,.0f} us of the container's CPU each")

    async def latency(self, url):
        times = []
        for _ in range(2000):
            began = time.perf_counter()
            await self.post(url, ADD)
            times.append((time.perf_counter() - began) * 1000)
        cuts = statistics.quantiles(times, n=100)
        print(f"add, one caller: median {cuts[49]:.2f} ms, 99th percentile {cuts[98]:.2f} ms")

    def reload(self, label, addition="#"):
        def since():
            return self.client.call("Master", core.ListDeployments()).services[-1]

        before, began = since().since, time.perf_counter()
        self.file.write_text(self.file.read_text() + f"{addition}\n")
        while (now := since()).since == before or now.state is not core.State.RUNNING:
            time.sleep(0.01)
        print(f"from saving the file to serving it, {label}: {time.perf_counter() - began:.2f} s")

    async def measure(self, instances):
        empty = self.process.memory_info().rss
        headers = {"Authorization": f"Bearer {self.home.token()}", "Content-Type": "text/xml"}
        async with aiohttp.ClientSession(headers=headers) as self.session:
            urls = [await self.create() for _ in range(CALLERS)]
            await self.latency(urls[0])
            calls = [lambda url=url: self.post(url, ADD) for url in urls]
            await self.rate(f"add, {CALLERS} callers on one counter", 6400, calls[:1] * CALLERS)
            await self.rate(f"add, {CALLERS} callers on a counter each", 6400, calls)
            self.reload(f"with {CALLERS} instances")
            await self.rate("create", instances - CALLERS, [self.create] * CALLERS)
        self.reload(f"with {instances:,} instances")
        self.reload("with a new attribute for each", "    extra = ServiceData(Integer, default=0)")
        self.down()
        began = time.perf_counter()
        self.up()
        each = (self.process.memory_info().rss - empty) / instances
        print(
            f"{instances:,} idle instances: {each:,.0f} bytes each, up in {time.perf_counter() - began:.1f} s"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=100_000)
    instances = parser.parse_args().instances
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    # Under the working directory, since /tmp may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=".") as name:
        bench = Bench(Path(name).absolute())
        bench.up()
        try:
            asyncio.run(bench.measure(instances))
        finally:
            bench.down()


if __name__ == "__main__":
    main()
