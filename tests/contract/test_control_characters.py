"""One user's control characters and stray bytes spoil nobody's answer, on either engine."""

import os

from gridcondor.classad import parse_expr
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, AdFormat, job_id_of
from tests.container.wire import Wire
from tests.input.test_control_characters import BYTES, DRIVES_A_TERMINAL
from tests.pool import eventually


def test_in_attributes_reasons_and_output(condor):
    def submit(**attributes):
        (ad,) = condor.ads_of("executable = echo.sh\nshould_transfer_files = yes")
        ad.update(attributes)
        return condor.call(messages.Submit(jobs=(Ad(text=ad),))).job_ids[0]

    condor.write("echo.sh", '#!/bin/sh\nprintf "%s\\0" "$1"', executable=True)
    before = condor.call(messages.QueryJobs(limit=1)).sequence
    ran = submit(Mine=f"{BYTES}\0\n", Arguments=f"'{BYTES}'", Out="out")
    reasons = BYTES.replace("\r", ""), parse_expr('substr("éé", 1)')  # HTCondor drops one with a CR.
    held = [submit(OnExitHold=True, OnExitHoldReason=why, Mine=why) for why in reasons]
    assert condor.finish(ran)["Mine"] == f"{BYTES}\0\n"
    assert (condor.folder / "out").read_bytes() == os.fsencode(BYTES) + b"\0"
    assert [condor.held(job_id)["HoldReason"][-2:] for job_id in held] == [BYTES[-2:], "\udca9é"]
    eventually(lambda: all("Held" in condor.types(job_id) for job_id in held))
    events = condor.call(messages.GetEvents(before, limit=10_000)).events
    assert "Gap" not in {event.type for event in events}

    wire = Wire(condor.pool)  # It checks each reply against the schemas.
    for form in AdFormat:
        assert set(held) <= set(
            map(job_id_of, wire.call("Scheduler", messages.QueryJobs(format=form)).parsed())
        )
        assert wire.call("Scheduler", messages.QueryHistory(format=form)).parsed()
    assert wire.call("Scheduler", messages.GetEvents(projections=("Mine", "HoldReason"))).events
    for arguments in ("q", "--long"), ("why", held[1]):
        assert not DRIVES_A_TERMINAL.search(condor.cli(*arguments).stdout)
