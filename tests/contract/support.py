"""Callers of a pool whose jobs may run under other accounts."""

from types import SimpleNamespace

from gridcondor.messages.scheduler import RemoveJobs
from gridcontainer.client import Client
from tests.htcondor.site import DOMAIN, public_folder
from tests.services.support import Condor


class Submitter(Condor):
    """The holder of the home's token, with a submit folder that any account can write."""

    def __init__(self, pool):
        super().__init__(pool, public_folder(pool.folder))
        self.environment = {}

    def write(self, name, text, executable=False):
        path = super().write(name, text, executable)
        for folder in path.relative_to(self.folder).parents:
            (self.folder / folder).chmod(0o777)
        return path

    def cli(self, *arguments, **options):
        return self.pool.cli(*arguments, **{"cwd": self.folder, "env": self.environment, **options})

    def popen(self, *arguments):
        return self.pool.popen(*arguments, cwd=self.folder, env=self.environment)

    def clear(self):
        self.call(RemoveJobs(constraint="true"))
        self.until_gone()


class User(Submitter):
    """A remote user with a token of their own."""

    def __init__(self, pool, name, domain=DOMAIN):
        token = pool.user(f"{name}@{domain}", "write")
        self.client = Client(url=pool.url, token=token)
        shared = {part: getattr(pool, part) for part in ("url", "folder", "write", "cli", "popen")}
        super().__init__(SimpleNamespace(client=self.client, token=token, **shared))
        self.environment = {"GRIDCONTAINER_URL": pool.url, "GRIDCONTAINER_TOKEN": token}

    def __enter__(self):
        return self

    def __exit__(self, *problem):
        self.client.close()
