"""What TLS and a proxy cost a container: python benchmarks/tls.py"""

import asyncio
import os
import ssl
import tempfile
import time
from pathlib import Path

import aiohttp
import psutil

from gridcontainer.client import Client, start_detached
from gridcontainer.home import Home
from gridcontainer.messages import core
from gridcontainer.security import pki
from gridcontainer.soap import write_request

CALLERS = 16
REQUEST = write_request(core.ListServices(limit=1))


def certify(home):
    """Gives the home a host certificate. Returns the TLS of a user with a proxy, and their settings."""
    authority = pki.Authority.create(home.authority, pki.parse_dn("/O=Bench/CN=CA"), pki.new_key(3072), 3600)
    authority.publish(home.trusted)

    def issue(name, *hosts):
        key = pki.new_key()
        certificate = authority.issue(pki.parse_dn(name), key.public_key(), 3600, hosts)
        return pki.Credential((certificate,), key)

    issue("/CN=host", "127.0.0.1").write(home.host_credential)
    user, key = issue("/CN=alice"), pki.new_key()
    proxy = pki.Credential((pki.make_proxy(user, key.public_key(), 3600), *user.chain), key)
    proxy.write(home.path / "proxy")
    (home.path / "mapfile").write_text('"/CN=alice" alice@example.org\n')
    context = ssl.create_default_context(capath=home.trusted)
    context.load_cert_chain(home.path / "proxy")
    return context, {"logins.mapfile": str(home.path / "mapfile"), "access.read": ["*"]}


async def measure(label, home, tls, headers, count, *, reconnect):
    address = home.address()
    process = psutil.Process(address.pid)
    connector = aiohttp.TCPConnector(ssl=tls, force_close=reconnect)
    async with aiohttp.ClientSession(connector=connector, headers=headers) as session:

        async def call(times):
            for _ in range(times):
                async with session.post(f"{address.url}/services/Registry", data=REQUEST) as reply:
                    assert reply.status == 200, await reply.text()
                    await reply.read()

        await call(10)
        began, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
        await asyncio.gather(*(call(count // CALLERS) for _ in range(CALLERS)))
        seconds, cpu = time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu
    label += ", a connection each" if reconnect else ", kept alive"
    print(f"{label}: {count / seconds:,.0f}/s, {cpu / count * 1e6:,.0f} us of the container's CPU each")


def main():
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    for secure in (False, True):
        with tempfile.TemporaryDirectory() as name:
            home = Home(Path(name) / "home")
            home.create()
            tls, settings = certify(home) if secure else (True, {})
            start_detached(home, None, {"container.services": [], **settings})
            try:
                headers = {} if secure else {"Authorization": f"Bearer {home.token()}"}
                label = "HTTPS with a proxy" if secure else "HTTP with a token"
                for count, reconnect in ((8000, False), (1600, True)):
                    asyncio.run(measure(label, home, tls, headers, count, reconnect=reconnect))
            finally:
                address = home.address()
                Client(home=home).call("Master", core.Shutdown())
                home.wait_until_gone(address)


if __name__ == "__main__":
    main()
