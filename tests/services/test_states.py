"""The job's state table under any order of users' actions and attempts' reports."""

import re

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from gridcondor.classad import ClassAd
from gridcondor.engines.embedded._stages import (
    BEGINNING,
    FINAL,
    STATUS,
    WITHOUT_ATTEMPT,
    Cause,
    IllegalMove,
    Stage,
    Stimulus,
)
from gridcondor.engines.embedded._states import decide, ending_of
from gridcondor.messages.execution import Ending, Outcome

ENDINGS = [Cause[ending.name] for ending in Ending]
EXITS = (Cause.EXITED, Cause.REQUEUED, Cause.HELD_AT_EXIT, Cause.REMOVED_AT_EXIT)
ASIDES = (
    *("Edited", "PolicyViolation", "Disconnected", "Reconnected", "ReconnectFailed"),
    *("NodeExecute", "NodeTerminated"),
)
LEGAL_EVENTS = re.compile(
    "(RUN Evicted |(RUN )?(ShadowException |Held (Released |$|(?=Aborted))))*"
    "(RUN Terminated |(RUN )?(Aborted )?)".replace("RUN ", "Execute (Suspended Unsuspended )*(Suspended )?")
)


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(Cause), min_size=10, max_size=60))
def test_any_history_is_a_legal_one(causes):
    stage, ad, events = Stage.IDLE, ClassAd({"JobStatus": 1}), ""
    for cause in causes:
        if stage in BEGINNING and cause in EXITS:
            continue  # A Shadow reports the start first.
        before = ad.copy()
        try:
            change = decide(stage, ad, Stimulus(cause, "why"), 0)
        except IllegalMove:
            assert stage in WITHOUT_ATTEMPT or cause not in (*ENDINGS, Cause.SHADOWED)
            continue
        assert ad == before
        assert stage not in FINAL
        if stage not in WITHOUT_ATTEMPT and change.stage in WITHOUT_ATTEMPT:
            assert cause in (*ENDINGS, *EXITS, Cause.HELD_AT_EVICTION)
        stage, ad = change.stage, change.ad
        assert ad["JobStatus"] == (7 if stage is Stage.SUSPENDED else STATUS[stage])
        assert ("HoldReason" in ad) == (ad["JobStatus"] == 5)
        events += "".join(f"{name} " for name, _ in change.events if name not in ASIDES)
    assert LEGAL_EVENTS.fullmatch(events)
    assert events.endswith(("Terminated ", "Aborted ")) == (stage in FINAL)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_removed_job_stays_removed_whatever_its_attempt_reports(ending):
    removed = decide(Stage.RUNNING, ClassAd(), Stimulus(Cause.REMOVE, "why"), 0)
    assert (removed.stop, removed.stage in FINAL) == ("why", False)
    ended = decide(removed.stage, removed.ad, Stimulus(ending, attributes={"ExitCode": 0}), 0)
    assert (ended.stage, ended.events) == (Stage.REMOVED, [("Aborted", {"Reason": "why"})])
    assert "ExitCode" not in ended.ad


def test_a_job_that_keeps_failing_to_start_is_held():
    stages, ad = [], ClassAd()
    for _ in range(5):
        change = decide(Stage.STARTING, ad, ending_of(Outcome(Ending.NOT_STARTED, "no room"), ad), 0)
        stages, ad = [*stages, change.stage], change.ad
    assert stages == [Stage.IDLE] * 4 + [Stage.HELD]
    assert ad["HoldReason"].endswith("5 times in a row: no room")
    assert "NumShadowExceptions" not in ad
