"""What the runner keeps for a Starter, so that another container process can take the job over."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from gridcondor.classad import ClassAd, from_json_object, to_json_object
from gridcondor.runner import Exit, Runner, Usage
from gridcondor.starter._legs import Next, process_name, what_next
from gridcondor.starter._sandbox import Sandbox
from gridcontainer.home import HomeError

_FORMAT = 2
_PLAIN_FORMAT = 1  # For a job that the last release could take over too.
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")

BOOT = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else ""


@dataclass(frozen=True)
class Note:
    job: ClassAd
    claim: list[Any]
    sandbox: Sandbox
    started: ClassAd
    account: tuple[int, int] | None
    shadow: str | None = None  # Only if the job calls it.
    leg: int = 0
    earlier: Usage = field(default_factory=Usage)  # Of the legs before.
    boot: str = ""

    def predates_boot(self, exit: Exit) -> bool:
        """Times are the last resort, since setting the clock moves that of the boot."""
        if self.boot and BOOT:
            return self.boot != BOOT
        return exit.ended < psutil.boot_time()

    def text(self) -> str:
        job, started = to_json_object(self.job), to_json_object(self.started)
        fields: dict[str, Any] = {
            "job": job,
            "claim": self.claim,
            "sandbox": vars(self.sandbox),
            "started": started,
            "boot": self.boot,
        }
        fields = {"format": _PLAIN_FORMAT, "account": self.account, **fields}
        if self.shadow or self.leg:
            fields.update(format=_FORMAT, shadow=self.shadow, leg=self.leg, earlier=asdict(self.earlier))
        return json.dumps(fields, separators=(",", ":"))

    @classmethod
    def read(cls, text: str) -> "Note":
        fields = json.loads(text)
        if fields["format"] > _FORMAT:
            raise HomeError("a newer gridcontainer started jobs that are still here; start that one")
        job, started = from_json_object(fields["job"]), from_json_object(fields["started"])
        account = tuple(fields.get("account") or ()) or None
        more = (fields.get("shadow"), fields.get("leg", 0), Usage(**fields.get("earlier", {})))
        return cls(
            job,
            fields["claim"],
            Sandbox(**fields["sandbox"]),
            started,
            account,
            *more,
            fields.get("boot", ""),
        )


class Survivor(NamedTuple):
    note: Note
    usage: Usage
    needs_seat: bool


def survivors(runner: Runner) -> dict[str, Survivor]:
    """By Starter, the jobs that an earlier container process left with the runner."""
    notes = {name: Note.read(text) for name, text in runner.recovered.items() if text}  # An errand has none.
    found: dict[str, Survivor] = {}
    for name, note in sorted(notes.items(), key=lambda one: one[1].leg):
        starter_id = name.partition("+")[0]
        if starter_id in found:  # It was cut off between starting a leg and forgetting the one before.
            runner.acknowledge(process_name(starter_id, found[starter_id].note.leg))
        exit = runner.exit_of(name)
        goes_on = exit is None or what_next(note.job, exit, stopping=False, rebooted=False) is Next.GO_ON
        found[starter_id] = Survivor(note, runner.usage(name), goes_on)
    return found
