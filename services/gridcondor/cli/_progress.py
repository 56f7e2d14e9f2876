"""Showing how far a set of jobs has come: a bar on a terminal, and otherwise an occasional line."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from gridcondor.cli._text import say
from gridcondor.client.words import counted

_SECONDS_BETWEEN_LINES = 2.0


class Countable(Protocol):
    noun: str

    @property
    def active(self) -> int: ...

    def __len__(self) -> int: ...


def summary(tally: Countable) -> str:
    return f"{counted(len(tally), tally.noun)}: {tally}"


def progress(tally: Countable, *, lines: bool) -> contextlib.AbstractContextManager[Callable[[], None]]:
    """Gives a function to call when the tally has changed."""
    if sys.stdout is not None and sys.stdout.isatty():
        return _bar(tally)
    return contextlib.nullcontext(_line_printer(tally) if lines else lambda: None)


def _line_printer(tally: Countable) -> Callable[[], None]:
    said, when = "", -_SECONDS_BETWEEN_LINES

    def update() -> None:
        nonlocal said, when
        if tally.active and summary(tally) != said and time.monotonic() - when >= _SECONDS_BETWEEN_LINES:
            said, when = summary(tally), time.monotonic()
            say(said)

    return update


@contextlib.contextmanager
def _bar(tally: Countable) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        BarColumn(bar_width=24),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
        # Lines printed meanwhile pass through this console, and must come out as they went in.
        console=Console(markup=False, emoji=False, highlight=False, soft_wrap=True),
        redirect_stderr=sys.stderr is not None and sys.stderr.isatty(),
        refresh_per_second=4,
        transient=True,
    ) as bar:
        task = bar.add_task(str(tally), total=len(tally))
        yield lambda: bar.update(task, completed=len(tally) - tally.active, description=str(tally))
