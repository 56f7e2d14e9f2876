"""HTCondor's states and activities, as two tables. No I/O, and no clock.

`GROUNDS` says what the owner's policy may hold against a running job. It gives the claim an Eviction, as the
Negotiator, the claim's holder and a drain also can. `MOVES` says where a claim goes next, whoever wants it
gone. In both the first row that applies wins.

The owner's expressions are asked only at a poll. Between polls they count as false, so a policy that
contradicts itself moves a job once at each poll, and not as fast as the machine can. IS_OWNER, which moves
no job, is also asked when one ends.

A slot with no claim has no history to go by: `vacant_stage` gives its stage from the facts alone.
"""

from collections.abc import Callable
from enum import Enum, IntEnum
from typing import NamedTuple, Protocol


class Stage(Enum):
    """A State and an Activity."""

    OWNER = "Owner", "Idle"
    UNCLAIMED = "Unclaimed", "Idle"
    DRAINING = "Drained", "Retiring"
    DRAINED = "Drained", "Idle"
    MATCHED = "Matched", "Idle"
    IDLE = "Claimed", "Idle"
    BUSY = "Claimed", "Busy"
    SUSPENDED = "Claimed", "Suspended"
    RETIRING = "Claimed", "Retiring"
    VACATING = "Preempting", "Vacating"
    KILLING = "Preempting", "Killing"
    GONE = "", ""

    def __init__(self, state: str, activity: str) -> None:
        self.state, self.activity = state, activity


class Haste(IntEnum):
    RETIRE = 0
    VACATE = 1
    KILL = 2


class Eviction(NamedTuple):
    haste: Haste
    reason: str
    hold: tuple[int, int] | None = None  # The code and subcode, if the job is not to run again.


class Facts(Protocol):
    """About one claim, at one moment."""

    has_job: bool
    accepted: bool  # Its holder has come for it.
    evicted: bool
    displaced: bool  # Work on demand is running there.
    paused_by_owner: bool

    def says(self, knob: str) -> bool: ...

    def is_over(self) -> bool:
        """It is to have no more jobs."""

    def has_retired(self) -> bool: ...

    def may_vacate(self) -> bool: ...

    def has_had_its_grace(self) -> bool: ...


Condition = Callable[[Facts], bool]

_WORKING: dict[str, Condition] = {
    "WANT_HOLD": lambda it: it.says("WANT_HOLD"),
    "PREEMPT": lambda it: not it.says("WANT_SUSPEND") and it.says("PREEMPT"),
}
GROUNDS: dict[Stage, dict[str, Condition]] = {
    Stage.BUSY: _WORKING,
    Stage.RETIRING: _WORKING,
    Stage.SUSPENDED: {
        "WANT_HOLD": lambda it: not it.displaced and it.says("WANT_HOLD"),
        "PREEMPT": lambda it: not it.displaced and it.says("PREEMPT"),
    },
}


def _must_pause(it: Facts) -> bool:
    return it.displaced or (it.says("WANT_SUSPEND") and it.says("SUSPEND"))


def _may_go_on(it: Facts) -> bool:
    return not it.displaced and (not it.paused_by_owner or it.says("CONTINUE"))


Moves = tuple[tuple[Condition, Stage], ...]

_UNUSED: Moves = ((lambda it: it.has_job, Stage.BUSY), (lambda it: it.is_over(), Stage.GONE))
_JOB_ENDED: Moves = ((lambda it: not it.has_job, Stage.IDLE),)
_RETIRED: Moves = (
    (lambda it: it.has_retired() and it.may_vacate(), Stage.VACATING),
    (lambda it: it.has_retired(), Stage.KILLING),
)
MOVES: dict[Stage, Moves] = {
    Stage.MATCHED: (*_UNUSED, (lambda it: it.accepted, Stage.IDLE)),
    Stage.IDLE: _UNUSED,
    Stage.BUSY: (*_JOB_ENDED, (lambda it: it.evicted, Stage.RETIRING), (_must_pause, Stage.SUSPENDED)),
    Stage.RETIRING: (
        *_JOB_ENDED,
        (lambda it: not it.evicted, Stage.BUSY),
        *_RETIRED,
        (_must_pause, Stage.SUSPENDED),
    ),
    Stage.SUSPENDED: (
        *_JOB_ENDED,
        *_RETIRED,
        (lambda it: _may_go_on(it) and it.evicted, Stage.RETIRING),
        (_may_go_on, Stage.BUSY),
    ),
    Stage.VACATING: (
        (lambda it: not it.has_job, Stage.GONE),
        (lambda it: it.says("KILL") or it.has_had_its_grace(), Stage.KILLING),
    ),
    Stage.KILLING: ((lambda it: not it.has_job, Stage.GONE),),
    Stage.GONE: (),
}


def ground_against(stage: Stage, facts: Facts) -> str | None:
    """The knob that asks for the job to go."""
    return next((knob for knob, applies in GROUNDS.get(stage, {}).items() if applies(facts)), None)


def next_stage(stage: Stage, facts: Facts) -> Stage | None:
    return next((to for applies, to in MOVES[stage] if applies(facts)), None)


def vacant_stage(*, draining: bool, machine_is_empty: bool, is_owner: bool) -> Stage:
    if draining:
        return Stage.DRAINED if machine_is_empty else Stage.DRAINING
    return Stage.OWNER if is_owner else Stage.UNCLAIMED
