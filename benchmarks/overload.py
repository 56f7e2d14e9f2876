"""One user's submits while another floods the container: python -m benchmarks.overload"""

import argparse
import asyncio
import contextlib
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from gridcondor.messages.common import AdFormat
from gridcondor.messages.scheduler import QueryJobs, Submit, WaitForJob
from gridcontainer.client import Client
from gridcontainer.security import account_name
from gridcontainer.soap import write_request
from tests.overload.support import head_of, post
from tests.pool import Pool

HELD = "executable = /bin/true\ntransfer_executable = false\nhold = true\narguments = $(Process)\nqueue {}"
PAGE = write_request(QueryJobs(format=AdFormat.JSON, limit=10_000))


async def reply_to(reader, writer, request):
    writer.write(request)
    await writer.drain()
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
    return "refused" if b"retry-after" in head else "answered"


def repeating(body):
    """It never waits, whatever Retry-After says."""

    async def behave(reader, writer, token, outcomes):
        request = post(token, body)
        while True:
            outcomes[await reply_to(reader, writer, request)] += 1

    return behave


def stalling(request_for):
    async def behave(reader, writer, token, outcomes):
        writer.transport.pause_reading()
        writer.write(request_for(token))
        await asyncio.Future()

    return behave


FLOODS = {
    "Nothing": None,
    "Silent connections": stalling(lambda token: b""),
    "Bodies that stop half way": stalling(lambda token: head_of(token, 2**20) + bytes(2**19)),
    "Headers of 800 KB with no end": stalling(
        lambda token: b"GET / HTTP/1.1\r\n" + b"".join(b"H%d: %s\r\n" % (n, b"x" * 8000) for n in range(100))
    ),
    "Long polls": repeating(write_request(WaitForJob("2.0", 60))),
    "Small queries, without pause": repeating(write_request(QueryJobs(("1.0",)))),
    "The same with a wrong token": repeating(b"<a/>"),
    "Queries for 10,000 whole ads": repeating(PAGE),
    "The same, never read": stalling(lambda token: post(token, PAGE)),
    "Submits of 1,000 jobs": repeating(write_request(Submit(HELD.format(1000)))),
    "Messages of 4 MiB": repeating(write_request(QueryJobs(("1.0",))) + b" " * 2**22),
}


def flood(name, port, token, connections, seconds, begun, results):
    outcomes = Counter()

    async def one():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.suppress(OSError, EOFError):
            await FLOODS[name](reader, writer, "wrong" if "wrong" in name else token, outcomes)
        outcomes["cut"] += 1

    async def crowd():
        tasks = [asyncio.create_task(one()) for _ in range(connections if FLOODS[name] else 0)]
        begun.set()
        await asyncio.sleep(seconds)
        results.put(dict(outcomes))
        del tasks

    asyncio.run(crowd())


def measure(name, options):
    with (
        tempfile.TemporaryDirectory(dir=".") as folder,
        contextlib.closing(Pool(Path(folder).absolute())) as pool,
    ):
        pool.configure(f'[accounts]\nshared = "{account_name()}"')
        pool.up().client.call("Scheduler", Submit(HELD.format(10_000)))
        pool.client.call("Scheduler", Submit(HELD.format(1).replace("hold = true", "request_cpus = 999")))
        victim, container = (
            Client(url=pool.url, token=pool.user("ada@example.org")),
            psutil.Process(pool.home.address().pid),
        )
        begun, results = multiprocessing.Event(), multiprocessing.Queue()
        terms = (
            urlsplit(pool.url).port,
            pool.user("greedy@example.org"),
            options.connections,
            options.seconds,
        )
        (crowd := multiprocessing.Process(target=flood, args=(name, *terms, begun, results))).start()
        begun.wait()
        waits, peak, end = [], 0, time.monotonic() + options.seconds
        while (began := time.monotonic()) < end:
            victim.call("Scheduler", Submit(HELD.format(1)))
            waits.append(1000 * (time.monotonic() - began))
            peak = max(peak, container.memory_info().rss)
            time.sleep(0.02)
        outcomes = results.get()
        crowd.kill()
        crowd.join()
        pool.kill()
    counts = " | ".join(f"{outcomes.get(kind, 0):,}" for kind in ("answered", "refused"))
    return f"| {name} | {statistics.median(waits):.0f} | {max(waits):.0f} | {peak / 2**20:.0f} | {counts} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connections", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--only", default="", help="the floods whose names have this")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print("| Flood | Median, ms | Worst, ms | Peak memory, MiB | Answered | Refused |")
    print("|---" * 6 + "|")
    for name in FLOODS:
        if options.only in name:
            print(measure(name, options), flush=True)


if __name__ == "__main__":
    main()
