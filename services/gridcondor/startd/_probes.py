"""The owner's programs that print attributes for the slots' ads: HTCondor's STARTD_CRON jobs."""

import asyncio
import contextlib
import logging
import os
import re
import signal
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from gridcondor.classad import ClassAd, Expr, is_attribute_name, parse_again, parse_value, unparse
from gridcondor.languages.submit import job_arguments, job_environment
from gridcondor.policy import Policy

T = TypeVar("T")

MAX_PROBES = 100
MAX_LINE_BYTES = 65_536
MAX_ATTRIBUTES = 1000  # In one ad.
MAX_ADS = 1000  # Of one probe.

_MODES = ("periodic", "waitforexit", "oneshot")
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600}
_SHORTEST_PAUSE_SECONDS = 0.05
_NOT_A_PROBES = ("MyType", "MyAddress", "Machine", "MachineResources", "Requirements")
# Reads the process group of each run, and a blank line after it. Its input ends when the container does.
_GUARD = 'while read -r line; do group=$line; done; [ -z "$group" ] || kill -s KILL -- "-$group"'

log = logging.getLogger(__name__)


class Report(NamedTuple):
    attributes: ClassAd
    selector: Expr | None  # Which slots it is for, if not all.


class Probe:
    def __init__(self, policy: Policy, name: str) -> None:
        self._policy, self._knob = policy, f"STARTD_CRON_{name}"
        program = self._text("EXECUTABLE")
        if not (os.path.isabs(program) and os.path.isfile(program) and os.access(program, os.X_OK)):
            raise self._error("EXECUTABLE", "must be the absolute path of a program")
        self._argv = [program, *self._words("ARGS", "Args", "Arguments", job_arguments)]
        self._environment = {**os.environ, **self._words("ENV", "Env", "Environment", job_environment)}
        self._folder, self._prefix = self._text("CWD") or "/", self._text("PREFIX")
        self._mode = self._text("MODE").lower() or "periodic"
        if self._mode not in _MODES:
            raise self._error("MODE", "must be Periodic, WaitForExit or OneShot")
        self._period = 0.0 if self._mode == "oneshot" else self._read_period()
        self._kills = self._mode == "periodic" and policy.flag(f"{self._knob}_KILL", False)
        self._slots = policy.words(f"{self._knob}_SLOTS")
        if not all(re.fullmatch("[0-9]{1,9}", number) for number in self._slots):
            raise self._error("SLOTS", "must be a list of slots' numbers")
        self.reports: dict[str, Report] = {}  # By the name after the dash that ended each.
        self.pending = True  # Until its first ad, or the end of its first run.
        self._guard: asyncio.subprocess.Process | None = None
        self._complaints: set[str] = set()

    def _text(self, suffix: str) -> str:
        return self._policy.text(f"{self._knob}_{suffix}")

    def _error(self, suffix: str, cause: str) -> Exception:
        return self._policy.error(f"{self._knob}_{suffix}", cause)

    def _words(self, suffix: str, old: str, new: str, read: Callable[[ClassAd], T]) -> T:
        """In either of a submit file's two syntaxes."""
        text = self._text(suffix)
        quoted = len(text) > 1 and text[0] == text[-1] == '"'
        try:
            return read(ClassAd({new: text[1:-1].replace('""', '"')} if quoted else {old: text}))
        except ValueError as error:
            raise self._error(suffix, str(error)) from None

    def _read_period(self) -> float:
        text = self._text("PERIOD").lower() or ("0" if self._mode == "waitforexit" else "")
        found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) *([smh]?)", text)
        if not found or (self._mode == "periodic" and not float(found[1])):
            raise self._error("PERIOD", "must be a time such as 30, 30s, 5m or 1h")
        return float(found[1]) * _SECONDS_IN[found[2]]

    async def run(self, changed: Callable[[], None]) -> None:
        try:
            await self._repeat(changed)
        finally:
            if self._guard and self._guard.stdin:
                self._guard.stdin.close()

    async def _repeat(self, changed: Callable[[], None]) -> None:
        while True:
            began = time.monotonic()
            try:
                await asyncio.wait_for(self._run_once(changed), self._period if self._kills else None)
            except TimeoutError:
                self._complain("was killed, since it outlasted its period")
            except (OSError, ValueError) as error:
                self._complain(f"failed: {error}")
            if self.pending:
                self.pending = False
                changed()
            if self._mode == "oneshot":
                return
            spent = time.monotonic() - began if self._mode == "periodic" else 0
            await asyncio.sleep(max(self._period - spent, _SHORTEST_PAUSE_SECONDS if self._period else 1))

    async def _guarded(self) -> asyncio.StreamWriter:
        """The input of a shell that ends a run if the container is killed."""
        if self._guard is None or self._guard.returncode is not None:
            quiet = asyncio.subprocess.DEVNULL
            self._guard = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", _GUARD),
                stdin=asyncio.subprocess.PIPE,
                stdout=quiet,
                stderr=quiet,
                start_new_session=True,
            )
        assert self._guard.stdin
        return self._guard.stdin

    async def _run_once(self, changed: Callable[[], None]) -> None:
        guard = await self._guarded()
        process = await asyncio.create_subprocess_exec(
            *self._argv,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            env=self._environment,
            cwd=self._folder,
            start_new_session=True,
            limit=MAX_LINE_BYTES,
        )
        assert process.stdout
        try:
            _tell(guard, str(process.pid))
            ad = ClassAd()
            async for raw in process.stdout:
                line = raw.decode(errors="replace").lstrip("\ufeff").strip()
                if line.startswith("-"):
                    self._publish(next(iter(line[1:].split()), ""), ad, changed)
                    ad = ClassAd()
                elif line and not line.startswith("#"):
                    self._take(line, ad)
                await asyncio.sleep(0)  # It may print without end.
            if status := await process.wait():
                self._complain(f"ended with the status {status}")
            self._publish("", ad, changed)
        finally:
            if process.returncode is None or not process.stdout.at_eof():
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
            _tell(guard, "")

    def _take(self, line: str, ad: ClassAd) -> None:
        name, equals, text = (part.strip() for part in line.partition("="))
        try:
            if not (equals and re.fullmatch(r"\w+", name) and is_attribute_name(name)):
                raise ValueError("expected NAME = VALUE")
            if len(ad) >= MAX_ATTRIBUTES:
                raise ValueError(f"an ad may have {MAX_ATTRIBUTES:,} attributes")
            ad[name] = parse_value(text, old_syntax=True)
        except ValueError as error:
            self._complain(f"printed {line[:100]!r}, which is skipped: {error}")

    def _publish(self, name: str, ad: ClassAd, changed: Callable[[], None]) -> None:
        if not ad:
            return
        if name not in self.reports and len(self.reports) >= MAX_ADS:
            raise ValueError(f"it printed more than {MAX_ADS:,} different ads")
        selector = self._selector(ad)
        attributes = ClassAd({self._prefix + key: value for key, value in ad.items()})
        for key in _NOT_A_PROBES:
            if attributes.pop(key, None) is not None:
                self._complain(f"may not set {key}")
        if (report := Report(attributes, selector)) != self.reports.get(name):
            self.reports[name], self.pending = report, False
            changed()

    def _selector(self, ad: ClassAd) -> Expr | None:
        """Takes the attributes that say it out of the ad."""
        forms = {"SlotMergeConstraint": "({})", "SlotName": "splitSlotName(Name)[0] == {0} || Name == {0}"}
        forms["SlotID"] = "SlotID == {}"
        clauses = [form.format(unparse(ad.pop(key))) for key, form in forms.items() if key in ad][:1]
        if self._slots:
            clauses.append(f"member(SlotID, {{{','.join(self._slots)}}})")
        return parse_again(" && ".join(f"({one})" for one in clauses)) if clauses else None

    def _complain(self, text: str) -> None:
        if text not in self._complaints and len(self._complaints) < 20:
            self._complaints.add(text)
            log.warning("%s %s", self._knob, text)


def _tell(guard: asyncio.StreamWriter, line: str) -> None:
    if not guard.is_closing():
        guard.write(f"{line}\n".encode())


def probes_of(policy: Policy) -> list[Probe]:
    names = {name.upper(): name for name in policy.words("STARTD_CRON_JOBLIST")}
    if len(names) > MAX_PROBES:
        raise policy.error("STARTD_CRON_JOBLIST", f"there are more probes than the limit of {MAX_PROBES}")
    for name in names.values():
        if not policy.text(f"STARTD_CRON_{name}_EXECUTABLE"):
            raise policy.error("STARTD_CRON_JOBLIST", f"{name} has no STARTD_CRON_{name}_EXECUTABLE")
    return [Probe(policy, name) for name in names.values()]
