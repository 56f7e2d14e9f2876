"""A detached container. Its launcher sends one line of JSON on standard input and reads one back."""

import contextlib
import json
import os
import sys
from pathlib import Path

from gridcontainer import logs
from gridcontainer.home import AlreadyUp, Home, HomeError
from gridcontainer.server import serve
from gridcontainer.settings import Settings, SettingsError


def _answer(**fields: str) -> None:
    # The launcher may have been interrupted, while others still wait for this container.
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"\n{json.dumps(fields)}\n".encode())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


def main() -> None:
    try:
        order = json.load(sys.stdin)
    except ValueError:
        sys.exit("the launcher left before it said what to start")
    home = Home(Path(order["home"]))
    logs.to_file(home.log)
    try:
        settings = Settings(Path(order["config"]) if order["config"] else None, order["overrides"])
        serve(
            home,
            settings,
            temporary=order["temporary"],
            ready=lambda url: _answer(url=url),
        )
    except (SettingsError, AlreadyUp, HomeError) as error:
        kind = next(cls for cls in (SettingsError, AlreadyUp, HomeError) if isinstance(error, cls))
        _answer(error=kind.__name__, cause=str(error))
        sys.exit(1)


main()
