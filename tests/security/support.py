import json
from functools import cache
from types import SimpleNamespace

from gridcontainer.client import Client
from tests.container.notification.support import Subscriber
from tests.container.wire import Wire
from tests.services.support import Condor


class User:
    """One token's view of a pool."""

    def __init__(self, pool, name, token, on_behalf_of=None):
        self.name, self.token, self._pool = name, token, pool
        self.client = Client(url=pool.url, token=token)
        view = SimpleNamespace(
            url=pool.url, token=token, client=self.client, write=pool.write, folder=pool.folder
        )
        self.wire, self.condor = Wire(view), Condor(view)
        if on_behalf_of:
            http = self.wire.http
            self.wire.http = lambda *request: http(*request[:3], {**request[3], "On-Behalf-Of": on_behalf_of})
        self.subscriber = Subscriber(self.wire)

    def call(self, request, service="Scheduler"):
        return self.wire.call(service, request)

    def cli(self, *arguments, **options):
        remote = {"GRIDCONTAINER_URL": self._pool.url, "GRIDCONTAINER_TOKEN": self.token}
        return self._pool.cli(*arguments, env=remote, **options)


class Site:
    def __init__(self, pool):
        self.pool, self.user = pool, cache(self._user)
        self.home = User(pool, "home", pool.token)

    def _user(self, name, *levels, on_behalf_of=None):
        name = name if "@" in name else f"{name}@example.org"
        return User(self.pool, name, self.pool.user(name, *levels), on_behalf_of)

    def audit(self):
        return [json.loads(line) for line in (self.pool.home.path / "audit.log").read_text().splitlines()]
