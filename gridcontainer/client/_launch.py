import contextlib
import fcntl
import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from gridcontainer.home import AlreadyUp, Home, HomeError, try_lock
from gridinput.text import python_for_paths


def start_detached(
    home: Home, config: Path | None, overrides: Mapping[str, object], *, temporary: bool = False
) -> str:
    """Start a container that outlives this process, and return its URL once it answers."""
    from gridcontainer.settings import SettingsError

    home.create()
    order = {
        "home": str(home.path),
        "config": str(config.absolute()) if config else None,
        "overrides": overrides,
        "temporary": temporary,
    }
    with home.log.open("a") as log:
        process = subprocess.Popen(
            [*python_for_paths(), "-P", "-m", "gridcontainer.server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
            text=True,
        )
    assert process.stdin
    assert process.stdout
    with process.stdin:
        json.dump(order, process.stdin)
    with process.stdout:
        # A plug-in may print while it loads.
        answer: dict[str, str] = next(
            (json.loads(line) for line in process.stdout if line.startswith(('{"url"', '{"error"'))), {}
        )
    if "url" in answer:
        return str(answer["url"])
    process.wait()
    kinds = {cls.__name__: cls for cls in (SettingsError, AlreadyUp, HomeError)}
    cause = answer.get("cause", f"the container failed to start; {home.log} says why")
    raise kinds[answer.get("error", "HomeError")](cause)


class SharedContainer:
    """Keeps a container up while entered. One that it has to start stops when its last user leaves."""

    def __init__(self, home: Home) -> None:
        self._home = home

    def __enter__(self) -> Self:
        self._home.create()
        self._lock = self._home.users_lock()
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        self.ensure_up()
        return self

    def ensure_up(self) -> None:
        """Also brings back a container that has died."""
        if self._home.address() is None:
            with contextlib.suppress(AlreadyUp):
                start_detached(self._home, self._home.default_config(), {}, temporary=True)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            address = self._home.address()
            # Failing to share the lock means that the container has taken it, to stop.
            last = try_lock(self._lock, fcntl.LOCK_EX) or not try_lock(self._lock, fcntl.LOCK_SH)
        if last and address and address.temporary:
            self._home.wait_until_gone(address)
