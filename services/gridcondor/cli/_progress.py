"""Showing how far jobs and transfers have come: bars on a terminal, and otherwise an occasional line."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from gridcondor.cli._text import say
from gridcondor.client.words import counted
from gridcontainer.cli import is_terminal, printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_SECONDS_BETWEEN_LINES = 2.0
_SECONDS_BEFORE_A_BAR = 0.5  # A shorter transfer would only flicker.
_LONGEST_NAME = 28

# A terminal has room for one, and `run` fetches while it waits.
_shown: "ContextVar[Progress | None]" = ContextVar("shown", default=None)


class Countable(Protocol):
    noun: str

    @property
    def active(self) -> int: ...

    def __len__(self) -> int: ...


def summary(tally: Countable) -> str:
    return f"{counted(len(tally), tally.noun)}: {tally}"


def progress(tally: Countable, *, lines: bool) -> contextlib.AbstractContextManager[Callable[[], None]]:
    """Gives a function to call when the tally has changed."""
    if is_terminal():
        return _tally_bar(tally)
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
def _tally_bar(tally: Countable) -> Iterator[Callable[[], None]]:
    with _bar(str(tally), len(tally), in_bytes=False) as (bars, task):
        yield lambda: bars.update(task, completed=len(tally) - tally.active, description=str(tally))


@contextlib.contextmanager
def transfer_bar(doing: str, total: int) -> Iterator[Callable[[str, int], None]]:
    """A `Pool.meter`."""
    due = time.monotonic() + _SECONDS_BEFORE_A_BAR if is_terminal() else None
    with contextlib.ExitStack() as stack:
        bar: tuple[Progress, TaskID] | None = None

        def report(name: str, done: int) -> None:
            nonlocal bar
            if due is None or time.monotonic() < due:
                return
            label = f"{doing} {printable(' '.join(name.rpartition('/')[2].split()))[:_LONGEST_NAME]}"
            bar = bar or stack.enter_context(_bar(label, total, in_bytes=True, completed=done))
            bar[0].update(bar[1], completed=min(done, total), description=label)

        yield report


@contextlib.contextmanager
def _bar(text: str, total: int, *, in_bytes: bool, completed: int = 0) -> "Iterator[tuple[Progress, TaskID]]":
    with contextlib.ExitStack() as stack:
        bars = _shown.get() or stack.enter_context(_bars())
        stack.callback(_shown.reset, _shown.set(bars))
        task = bars.add_task(text, total=total, completed=completed, in_bytes=in_bytes)
        stack.callback(bars.remove_task, task)
        stack.callback(bars.refresh)
        yield bars, task


def _bars() -> "Progress":
    from rich import progress as rich
    from rich.console import Console, RenderableType

    class Either(rich.ProgressColumn):
        def __init__(self, of_jobs: rich.ProgressColumn, of_bytes: rich.ProgressColumn) -> None:
            super().__init__()
            self._columns = of_jobs, of_bytes

        def render(self, task: rich.Task) -> RenderableType:
            column: rich.ProgressColumn = self._columns[task.fields["in_bytes"]]
            return column.render(task)

    return rich.Progress(
        rich.BarColumn(bar_width=24),
        Either(rich.MofNCompleteColumn(), rich.DownloadColumn()),
        Either(rich.TimeElapsedColumn(), rich.TransferSpeedColumn()),
        rich.TextColumn("{task.description}", markup=False),
        # Lines printed meanwhile pass through this console, and must come out as they went in.
        console=Console(markup=False, emoji=False, highlight=False, soft_wrap=True),
        redirect_stderr=sys.stderr is not None and sys.stderr.isatty(),
        refresh_per_second=4,
        transient=True,
    )
