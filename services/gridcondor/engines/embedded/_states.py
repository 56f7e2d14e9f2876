"""A job's life as a table. No I/O, and the time is passed in.

A stage is a JobStatus together with whether an attempt is under way. The two differ because a user's
hold or removal counts at once, while the process takes time to go. Until its attempt has ended a job
is not matched again and does not leave the queue, so it never has two, and whatever a stopped attempt
reports counts for nothing but its usage. A vacated job stays Running, and may yet finish by itself.
"""

from gridcondor.classad import ClassAd
from gridcondor.common.universes import UNIVERSE_WITHDRAWN
from gridcondor.engines.embedded import _effects as do
from gridcondor.engines.embedded._stages import (
    BEGINNING,
    EXECUTING,
    FINAL,
    LATENT,
    STATUS,
    STOPPING,
    UNDER_WAY,
    Cause,
    Change,
    IllegalMove,
    Stage,
    Stimulus,
)
from gridcondor.messages.common import SUSPENDED_STATUS
from gridcondor.messages.execution import Ending, Outcome

MAX_SHADOW_EXCEPTIONS = 5  # In a row, before the job is held.

_SHOWN: dict[Stage, int] = {**STATUS, Stage.SUSPENDED: SUSPENDED_STATUS}


def ending_of(outcome: Outcome, job: ClassAd) -> Stimulus:
    cause, reason = Cause[outcome.ending.name], outcome.reason or ""
    if (
        outcome.ending is Ending.NOT_STARTED
        and UNIVERSE_WITHDRAWN not in (outcome.update or ())
        and job.get_int("NumShadowExceptions") + 1 >= MAX_SHADOW_EXCEPTIONS
    ):
        cause, reason = (
            Cause.FAILED,
            f"the job failed to start {MAX_SHADOW_EXCEPTIONS} times in a row: {reason}",
        )
    return Stimulus(cause, reason, outcome.update or {}, outcome.hold_code or 0, outcome.hold_subcode or 0)


def decide(stage: Stage, ad: ClassAd, stimulus: Stimulus, now: int) -> Change:
    """The ad given is left as it is."""
    if (stage, stimulus.cause) not in _MOVES:
        raise IllegalMove(f"the job is {STATUS[stage].name.lower()}")
    target, effects = _MOVES[stage, stimulus.cause]
    change = Change(target, ad.copy(), now)
    if _SHOWN[target] != _SHOWN[stage]:
        change.ad.update(JobStatus=_SHOWN[target], LastJobStatus=_SHOWN[stage], EnteredCurrentStatus=now)
    for effect in effects:
        effect(change, stimulus)
    return change


_MOVES: dict[tuple[Stage, Cause], tuple[Stage, tuple[do.Effect, ...]]] = {}
_SAME = None


def _move(
    stages: Stage | frozenset[Stage],
    causes: Cause | tuple[Cause, ...],
    target: Stage | None,
    *effects: do.Effect,
) -> None:
    for stage in [stages] if isinstance(stages, Stage) else stages:
        for cause in [causes] if isinstance(causes, Cause) else causes:
            assert (stage, cause) not in _MOVES
            _MOVES[stage, cause] = (target or stage, effects)


_HOLD, _REMOVE = (Cause.HOLD, Cause.POLICY_HOLD), (Cause.REMOVE, Cause.POLICY_REMOVE)
_ENDINGS = tuple(Cause[ending.name] for ending in Ending)
_EXIT = (do.account, do.keep_exit, do.complete)

# Before the queue. Nothing is told of a job before its Submit.
_move(Stage.LATENT, Cause.MATERIALIZE, Stage.IDLE, do.materialize)
_move(Stage.LATENT_HELD, Cause.MATERIALIZE, Stage.HELD, do.materialize)
_move(Stage.LATENT, Cause.HOLD, Stage.LATENT_HELD, do.hold, do.untold)
_move(Stage.LATENT_HELD, Cause.RELEASE, Stage.LATENT, do.release, do.untold)
_move(LATENT, Cause.EDIT, _SAME, do.take_attributes)
_move(LATENT, Cause.REMOVE, Stage.REMOVED, do.materialize, do.remove, do.abort)

# At rest.
_move(frozenset(Stage) - LATENT - FINAL, Cause.EDIT, _SAME, do.edit)
_move(Stage.IDLE, Cause.SCHEDULE, _SAME, do.take_attributes)
_move(Stage.IDLE, Cause.MATCHED, Stage.STARTING, do.begin)
_move(Stage.IDLE, _HOLD, Stage.HELD, do.hold)
_move(Stage.HELD, Cause.RELEASE, Stage.IDLE, do.release)
_move(frozenset({Stage.IDLE, Stage.HELD}), _REMOVE, Stage.REMOVED, do.remove, do.abort)

# News of an attempt.
_move(UNDER_WAY | STOPPING, Cause.SHADOWED, _SAME, do.take_attributes)
_move(UNDER_WAY | STOPPING, Cause.JOB_NEWS, _SAME, do.take_attributes, do.relay)
_move(BEGINNING, Cause.STARTED, Stage.RUNNING, do.execute)
_move(Stage.RUNNING, Cause.SUSPENDED, Stage.SUSPENDED, do.suspend)
_move(Stage.SUSPENDED, Cause.UNSUSPENDED, Stage.RUNNING, do.unsuspend)
_move(UNDER_WAY, Cause.POLICY_VIOLATION, _SAME, do.violation)
_move(UNDER_WAY, Cause.NODE_STARTED, _SAME, do.node_execute)
_move(UNDER_WAY, Cause.NODE_EXITED, _SAME, do.node_terminate)
for _cause, _effect in (
    (Cause.DISCONNECTED, do.disconnect),
    (Cause.RECONNECTED, do.reconnect),
    (Cause.RECONNECT_FAILED, do.reconnect_failed),
):
    _move(UNDER_WAY, _cause, _SAME, _effect)
    _move(STOPPING, _cause, _SAME, _effect, do.untold)

# With a job manager.
_move(Stage.IDLE, Cause.SENT, Stage.PENDING, do.begin, do.grid_news)
_move(UNDER_WAY | STOPPING, Cause.GRID_NEWS, _SAME, do.grid_news, do.relay)
_move(EXECUTING, Cause.PENDING_AGAIN, Stage.PENDING, do.account, do.evict)

# Stopping it. As in HTCondor, the log has an eviction for a user's order and none for a policy's.
_move(UNDER_WAY, Cause.VACATE, _SAME, do.stop)
_move(BEGINNING, Cause.HOLD, Stage.STOPPING_TO_HELD, do.stop, do.hold)
_move(BEGINNING, Cause.REMOVE, Stage.STOPPING_TO_REMOVED, do.stop, do.remove)
_move(EXECUTING, Cause.HOLD, Stage.STOPPING_TO_HELD, do.stop, do.evict, do.hold)
_move(EXECUTING, Cause.REMOVE, Stage.STOPPING_TO_REMOVED, do.stop, do.evict, do.remove)
_move(UNDER_WAY, Cause.POLICY_HOLD, Stage.STOPPING_TO_HELD, do.stop, do.hold)
_move(UNDER_WAY, Cause.POLICY_REMOVE, Stage.STOPPING_TO_REMOVED, do.stop, do.remove)
_move(Stage.STOPPING_TO_IDLE, _HOLD, Stage.STOPPING_TO_HELD, do.hold)
_move(Stage.STOPPING_TO_HELD, Cause.RELEASE, Stage.STOPPING_TO_IDLE, do.release)
_move(STOPPING - {Stage.STOPPING_TO_REMOVED}, _REMOVE, Stage.STOPPING_TO_REMOVED, do.remove)

# Its end.
_move(UNDER_WAY, Cause.EXITED, Stage.COMPLETED, *_EXIT, do.terminate)
_move(UNDER_WAY, Cause.REQUEUED, Stage.IDLE, *_EXIT, do.requeue)
_move(UNDER_WAY, Cause.HELD_AT_EXIT, Stage.HELD, *_EXIT, do.hold)
_move(UNDER_WAY, Cause.REMOVED_AT_EXIT, Stage.REMOVED, *_EXIT, do.remove, do.abort)
_move(UNDER_WAY, Cause.FAILED, Stage.HELD, do.account, do.keep_exit, do.hold)
_move(UNDER_WAY, Cause.NOT_STARTED, Stage.IDLE, do.account, do.shadow_exception)
_move(BEGINNING, Cause.EVICTED, Stage.IDLE, do.account)
_move(BEGINNING, Cause.HELD_AT_EVICTION, Stage.HELD, do.account, do.hold)
_move(EXECUTING, Cause.EVICTED, Stage.IDLE, do.account, do.evict)
_move(EXECUTING, Cause.HELD_AT_EVICTION, Stage.HELD, do.account, do.evict, do.hold)
_move(Stage.STOPPING_TO_IDLE, _ENDINGS, Stage.IDLE, do.account)
_move(Stage.STOPPING_TO_HELD, _ENDINGS, Stage.HELD, do.account)
_move(Stage.STOPPING_TO_REMOVED, _ENDINGS, Stage.REMOVED, do.account, do.abort)
