"""A glide-in: an execute container in a folder of its own, for as long as it has work.

Its papers come on standard input. Its last line says why it failed, if it did.
"""

import contextlib
import logging
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from gridcondor.classad import unparse
from gridcondor.glideins._papers import Papers
from gridcondor.machine import detected_cpus, detected_memory_mib
from gridcondor.messages.glideins import AD_TYPE
from gridcontainer.client import Client, Unreachable
from gridcontainer.home import Home, HomeError, Membership, is_loopback
from gridcontainer.messages.core import ListMembers
from gridcontainer.security import account_name, dialling
from gridcontainer.server import serve
from gridcontainer.settings import Settings, SettingsError
from gridcontainer.soap import Fault

_PATIENCE_SECONDS = 60


def _furnish(home: Home, papers: Papers) -> None:
    home.create()
    home.record(Membership(papers.name, papers.head_url, papers.head_id, "", token=papers.token))
    if papers.authorities:
        from cryptography import x509

        from gridcontainer.security import pki

        for authority in x509.load_pem_x509_certificates(papers.authorities.encode()):
            pki.install(home.trusted, authority, None)


def _knock(home: Home, papers: Papers) -> None:
    """A container would try to link for ever, and waste its place in the other system's queue."""
    if is_loopback(urlsplit(papers.head_url).hostname or "") and socket.gethostname() != papers.head_machine:
        raise HomeError(
            f"the pool listens only on the loopback of {papers.head_machine}, and this is another machine;"
            " there, run `gridcontainer cert ca` and `cert host`, and start it with `up --host 0.0.0.0`"
        )
    tls = partial(dialling.verifying, (home.trusted,), system_too=False)
    deadline = time.monotonic() + min(_PATIENCE_SECONDS, papers.idle)
    with contextlib.closing(Client(url=papers.head_url, token=papers.token, tls=tls)) as head:
        while True:
            try:
                head.call("Master", ListMembers())
                return
            except Unreachable:
                if time.monotonic() > deadline:
                    raise
            time.sleep(1)


def _settings(folder: Path, papers: Papers) -> Settings:
    (policy := folder / "policy").write_text(f"STARTD_NOCLAIM_SHUTDOWN = {papers.idle}\n")
    share = detected_memory_mib() * papers.cpus // max(detected_cpus(), os.cpu_count() or 1, papers.cpus)
    return Settings(
        None,
        {
            "accounts.shared": account_name(),
            "policy.file": str(policy),
            "startd.collector": papers.collector,
            "startd.cpus": papers.cpus,
            "startd.memory_mib": papers.memory or share,
            "startd.scratch": str(folder),
            "startd.start": f"TARGET.User =?= {unparse(papers.user)}" if papers.user else "true",
            "startd.attributes": {
                "IS_GLIDEIN": True,
                AD_TYPE: papers.group,
                "GLIDEIN_Host": socket.gethostname(),
                "GLIDEIN_ToDie": int(time.time()) + papers.lifetime,
                **({"FileSystemDomain": papers.disk} if papers.disk else {}),
            },
        },
    )


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("the glide-in was stopped before it joined"))
    papers = Papers.parse(sys.stdin.read())
    ending = threading.Timer(papers.lifetime, os.kill, (os.getpid(), signal.SIGTERM))
    ending.daemon = True
    ending.start()
    # The runner kills whatever is left of the jobs, and leaves, once its folder has gone.
    with tempfile.TemporaryDirectory(prefix="glidein-", ignore_cleanup_errors=True) as name:
        home = Home(Path(name, "home"))
        try:
            _furnish(home, papers)
            _knock(home, papers)
            serve(home, _settings(Path(name), papers), temporary=False, ready=lambda url: None)
        except (Fault, HomeError, SettingsError) as error:
            sys.exit(str(error))


main()
