import contextlib
import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from gridcontainer.api import several
from gridcontainer.api._proxy import Proxy, connect
from gridcontainer.api._subscription import Subscription
from gridcontainer.core import IssuedTokens
from gridcontainer.home import Home, HomeError
from gridcontainer.messages.core import BadConfiguration
from gridcontainer.security import Level
from gridcontainer.server import Catalogue, Server, Sources, deployable
from gridcontainer.settings import Settings, SettingsError
from gridcontainer.soap.contracts import ContractError
from gridcontainer.testing._running import Running

if TYPE_CHECKING:
    import pytest


class Sandbox:
    """What the fixture `gridcontainer_sandbox` gives. Its container starts when it is first needed."""

    def __init__(self, folder: Path, monkeypatch: "pytest.MonkeyPatch") -> None:
        self._home = Home(folder)
        self._home.create()
        self._sources = Sources()
        self._running: Running | None = None
        self._proxies: list[Proxy] = []
        self._ahead = 0.0
        real_time = time.time
        monkeypatch.setattr(time, "time", lambda: real_time() + self._ahead)

    @property
    def url(self) -> str:
        """For a client of your own. It stays the same across restarts."""
        return self._up().server.url

    @property
    def token(self) -> str:
        return self._home.ensure_token()

    def deploy(self, service: type) -> Proxy:
        """Deploy a `GridService` class and connect to its factory.

        One of the same name takes its place, and its stored instances. A refusal raises ValueError.
        """
        with _refusals():
            factory = deployable(service)
            before = dict(self._sources.given)
            self._sources.given[factory.__name__] = factory
            try:
                self._take_effect()
            except BaseException:
                self._sources.given = before
                raise
        return self.connect(factory.__name__)

    def configure(self, toml: str) -> None:
        """Replace the configuration. `[instances]` needs a service to have been deployed first."""
        config = self._home.config
        before = config.read_text("utf-8") if config.exists() else ""
        config.write_text(toml, "utf-8")
        try:
            with _refusals():
                self._take_effect()
        except BaseException:
            config.write_text(before, "utf-8")
            raise

    def connect(
        self, service: str, *, caller: str | None = None, levels: Iterable[str] | None = None
    ) -> Proxy:
        """Connect by name or handle. With `caller` or `levels`, as a user who has been granted those."""
        server = self._up().server
        if caller is None and levels is None:
            proxy = connect(service, home=self._home.path)
        else:
            name, wanted = (
                caller or "guest",
                list(map(Level, ("write",) if levels is None else several(levels))),
            )

            async def issue(server: Server) -> str:
                user = name if "@" in name else f"{name}@localhost"
                tokens = server.current().shared(IssuedTokens)
                return tokens.issue(user, wanted, time.time() + 100 * 365 * 86_400)[1]

            proxy = connect(service, url=server.url, token=self._up().call(issue))
        self._proxies.append(proxy)
        return proxy

    def capture(self, service: Proxy, *topics: str) -> Subscription:
        """Subscribe for good, however far the clock moves. `pull()` has all that earlier calls caused."""
        return service.subscribe(*topics, lease=math.inf, patience=0)

    def advance(self, seconds: float) -> None:
        """Move `time.time()` on, and return once what fell due has happened."""
        _check_forwards(seconds)
        running = self._up()

        async def move(server: Server) -> None:
            self._ahead += seconds
            await running.ring()

        running.call(move)

    def restart(self, *, down_for: float = 0) -> None:
        """Stop the container and start another on its store. Proxies and subscriptions carry on."""
        _check_forwards(down_for)
        self._up().stop()
        self._running = None
        self._ahead += down_for
        self._up()

    def close(self) -> None:
        for proxy in self._proxies:
            proxy.close()
        if self._running:
            self._running.stop()
            self._running = None

    def _take_effect(self) -> None:
        if self._running:
            self._running.call(Server.reload)
        else:
            self._up()

    def _up(self) -> Running:
        if self._running is None:
            # An override adds to a list, so this leaves out only the services that nobody asks for.
            settings = Settings(self._home.default_config(), {"container.services": []})
            self._running = Running(self._home, Catalogue.read(self._home, settings, self._sources))
        return self._running


def _check_forwards(seconds: float) -> None:
    if not 0 <= seconds < math.inf:
        raise ValueError(f"the clock moves only forwards, and by a finite time, not by {seconds!r}")


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except (BadConfiguration, ContractError, HomeError, SettingsError) as error:
        raise ValueError(str(error)) from None
