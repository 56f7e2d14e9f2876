"""A multi-user container under real ids that no account of the machine has."""

import os
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import psutil

from gridcontainer.client import Client
from tests.outside import missing
from tests.pool import COMMAND, ROOT, Pool
from tests.services.support import Condor

CONTAINER, ALICE, BOB = 60_900, 60_901, 60_902
SETTINGS = f"""
[accounts]
container = "{CONTAINER}:{CONTAINER}"
domain = "example.org"
users."alice@example.org" = "{ALICE}:{ALICE}"
users."bob@example.org" = "{BOB}:{BOB}"
"""


def is_public(path):
    return all(
        step.stat().st_uid == 0 and step.stat().st_mode & 0o001 for step in (path, *path.resolve().parents)
    )


def installation(folder):
    """An interpreter and a PYTHONPATH that every account can read, as one under /root cannot be."""
    system = Path("/usr/bin/python{}.{}".format(*sys.version_info))
    own = Path(sys.executable).resolve()
    if not (python := next((one for one in (own, system) if one.exists() and is_public(one)), None)):
        missing(f"other accounts cannot run {own}, and there is no {system}")
    unneeded = shutil.ignore_patterns(".*env", ".git", "mypy*", "pip", "node_modules")
    places = []
    for name, source in (("project", ROOT), ("packages", Path(sysconfig.get_path("purelib")))):
        places.append(
            source if is_public(source) else shutil.copytree(source, folder / name, ignore=unneeded)
        )
    return python, os.pathsep.join(map(str, [places[0], places[0] / "services", places[1]]))


class MultiUserPool(Pool):
    def __init__(self, root, python, path):
        root.chmod(0o755)
        super().__init__(root)
        self.scratch.chmod(0o1777)
        self.environment |= {"PYTHONPATH": path, "CONTAINER_SECRET": "of the container"}
        self.command = [python, "-P", COMMAND]
        self.configure(SETTINGS)

    def person(self, name, uid=None):
        return Person(self, name, uid)

    def runner(self):
        (runner,) = (one for one in psutil.process_iter(["cmdline"]) if self._is_runner(one))
        return runner

    def _is_runner(self, process):
        return (process.info["cmdline"] or [])[-1:] == [str(self.home.runner)] and process.uids().real == 0

    def workers(self, uid):
        children = self.runner().children()
        return [one for one in children if one.uids().real == uid and "worker.py" in str(one.cmdline())]


class Person(Condor):
    """A user with a token, and a private folder under their own uid."""

    def __init__(self, pool, name, uid):
        super().__init__(pool, Path(tempfile.mkdtemp(dir=pool.folder)))
        self.uid, self.token = uid, pool.user(f"{name}@example.org", "write")
        if uid:
            os.chown(self.folder, uid, uid)

    def call(self, request, service="Scheduler"):
        client = Client(url=self.pool.url, token=self.token)
        try:
            return client.call(service, request)
        finally:
            client.close()

    def write(self, name, text, executable=False):
        os.chown(path := super().write(name, text, executable), self.uid, self.uid)
        return path

    def cli(self, *arguments, **options):
        environment = {"GRIDCONTAINER_URL": self.pool.url, "GRIDCONTAINER_TOKEN": self.token}
        return self.pool.cli(*arguments, env=environment, cwd=self.folder, **options)
