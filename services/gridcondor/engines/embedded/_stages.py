"""Where a job can be, and what can move it. `_states` has the moves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from gridcondor.classad import ClassAd, Expr, Value
from gridcondor.messages.common import HoldCode, JobStatus


class Stage(Enum):
    """The values are stored."""

    __hash__ = object.__hash__  # Enum's own is a call into Python, and every change of a job makes dozens.

    LATENT = "latent"  # Accepted, but kept out of the queue by max_materialize or max_idle.
    LATENT_HELD = "latent held"
    IDLE = "idle"
    PENDING = "pending"  # With a job manager, which has not started it.
    STARTING = "starting"
    RUNNING = "running"
    SUSPENDED = "suspended"
    HELD = "held"
    STOPPING_TO_IDLE = "stopping to idle"
    STOPPING_TO_HELD = "stopping to held"
    STOPPING_TO_REMOVED = "stopping to removed"
    COMPLETED = "completed"
    REMOVED = "removed"


STATUS = {
    Stage.LATENT: JobStatus.IDLE,
    Stage.LATENT_HELD: JobStatus.HELD,
    Stage.IDLE: JobStatus.IDLE,
    Stage.PENDING: JobStatus.IDLE,
    Stage.STARTING: JobStatus.RUNNING,
    Stage.RUNNING: JobStatus.RUNNING,
    Stage.SUSPENDED: JobStatus.RUNNING,
    Stage.HELD: JobStatus.HELD,
    Stage.STOPPING_TO_IDLE: JobStatus.IDLE,
    Stage.STOPPING_TO_HELD: JobStatus.HELD,
    Stage.STOPPING_TO_REMOVED: JobStatus.REMOVED,
    Stage.COMPLETED: JobStatus.COMPLETED,
    Stage.REMOVED: JobStatus.REMOVED,
}
FINAL = frozenset({Stage.COMPLETED, Stage.REMOVED})
LATENT = frozenset({Stage.LATENT, Stage.LATENT_HELD})
WITHOUT_ATTEMPT = FINAL | LATENT | {Stage.IDLE, Stage.HELD}
EXECUTING = frozenset({Stage.RUNNING, Stage.SUSPENDED})
BEGINNING = frozenset({Stage.STARTING, Stage.PENDING})
UNDER_WAY = EXECUTING | BEGINNING
STOPPING = frozenset(Stage) - WITHOUT_ATTEMPT - UNDER_WAY


class Cause(Enum):
    __hash__ = object.__hash__

    # From users.
    HOLD = auto()
    RELEASE = auto()
    REMOVE = auto()
    VACATE = auto()
    EDIT = auto()
    # From its policy, which may also release and vacate it.
    POLICY_HOLD = auto()
    POLICY_REMOVE = auto()
    MATERIALIZE = auto()
    SCHEDULE = auto()
    # From its attempt.
    MATCHED = auto()
    SHADOWED = auto()
    STARTED = auto()
    SUSPENDED = auto()
    UNSUSPENDED = auto()
    POLICY_VIOLATION = auto()
    DISCONNECTED = auto()
    RECONNECTED = auto()
    RECONNECT_FAILED = auto()
    NODE_STARTED = auto()
    NODE_EXITED = auto()
    JOB_NEWS = auto()  # From the running job itself: Chirp, or a checkpoint.
    # From its job manager.
    SENT = auto()
    GRID_NEWS = auto()
    PENDING_AGAIN = auto()
    # The ends of an attempt.
    EXITED = auto()
    EVICTED = auto()
    FAILED = auto()
    NOT_STARTED = auto()
    # What its policy makes of them.
    REQUEUED = auto()
    HELD_AT_EXIT = auto()
    REMOVED_AT_EXIT = auto()
    HELD_AT_EVICTION = auto()


@dataclass(frozen=True, slots=True)
class Stimulus:
    cause: Cause
    reason: str = ""
    attributes: Mapping[str, Value | Expr] = field(default_factory=dict)
    hold_code: int = HoldCode.UNSPECIFIED
    hold_subcode: int = 0
    when: int | None = None  # If it was some time ago.
    events: tuple[tuple[str, dict[str, Any]], ...] = ()


@dataclass(slots=True)
class Change:
    stage: Stage
    ad: ClassAd
    now: int
    events: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    stop: str | None = None  # The attempt is to be stopped, for this reason.
    signal: str | None = None  # If not with the job's usual one.


class Review(NamedTuple):
    """What a policy wants done now, or else when to ask it again."""

    stimulus: Stimulus | None = None
    again: float = math.inf


class IllegalMove(Exception):
    pass
