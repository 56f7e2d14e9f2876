"""What a signed call costs the container, beside the same call with a certificate or a token.

Run from the repository's root, with the test extra: python -m benchmarks.signatures
"""

import tempfile
import time
from pathlib import Path

import psutil
from lxml import etree

from gridcontainer.server._exchange import UNPROVEN_BYTES, UNPROVEN_MARKS
from tests.container.wire import envelope
from tests.pool import Pool
from tests.security.signing import ASK, SigningSite

CALLS = 300


def measure(site, label, messages, status=200, certificate=None, headers=None):
    container = psutil.Process(site.pool.home.address().pid)
    with site.session(certificate) as session:
        session.headers.update({"Content-Type": "text/xml", **(headers or {})})
        session.post(site.url("Registry"), messages[0])
        cpu, start = sum(container.cpu_times()[:2]), time.perf_counter()
        for message in messages[1:]:
            assert session.post(site.url("Registry"), message).status_code == status
        cpu, wall = sum(container.cpu_times()[:2]) - cpu, time.perf_counter() - start
    calls = len(messages) - 1
    print(f"{label:42}{cpu / calls * 1000:6.1f} ms of CPU{wall / calls * 1000:8.1f} ms in all")


def main():
    with tempfile.TemporaryDirectory() as folder:
        pool = Pool(root := Path(folder))
        try:
            site = SigningSite(pool, root)
            proxy, plain = site.grid.proxy(site.alice), [envelope(ASK)] * CALLS
            measure(site, "token", plain, headers={"Authorization": f"Bearer {pool.token}"})
            measure(site, "proxy in TLS", plain, certificate=proxy)
            measure(site, "signed with a proxy", [etree.tostring(site.message(by=proxy)) for _ in plain])
            stranger = etree.tostring(site.message(by=site.grid.proxy(site.alice, -10)))
            measure(site, "refused: expired signer", [stranger] * CALLS, 500)
            copied = etree.tostring(site.message())
            padding = b"<a/>" * (UNPROVEN_MARKS - copied.count(b"<") - copied.count(b"="))
            padding = padding.ljust(UNPROVEN_BYTES - len(copied))
            padded = copied.replace(b"</e:Header>", padding + b"</e:Header>")
            measure(site, "refused: a replay, padded to the limit", [padded] * 20, 500)
        finally:
            pool.close()


if __name__ == "__main__":
    main()
