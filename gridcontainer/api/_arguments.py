"""Arguments that both clients take."""

import os
from collections.abc import Iterable
from pathlib import Path

from gridcontainer.home import Home


def several(names: Iterable[str]) -> tuple[str, ...]:
    """A lone string is one name, and not its letters."""
    return (names,) if isinstance(names, str) else tuple(names)


def home_of(folder: str | os.PathLike[str] | None) -> Home | None:
    return None if folder is None else Home(Path(folder).expanduser())
