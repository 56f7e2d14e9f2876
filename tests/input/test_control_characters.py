"""What XML, UTF-8 or a terminal cannot carry, wherever a job can put it, spoils nobody's answer."""

import contextlib
import json
import os
import re

import pytest
from click.testing import CliRunner

from gridcondor.classad import ClassAd, parse_ads, parse_expr
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import CONDOR, Ad, AdFormat, job_id_of
from gridcondor.messages.view import ExplainJob, ReadOutput
from gridcontainer.cli import main
from gridcontainer.soap import NotFound
from gridinput import limits
from tests.birdbath.support import Schedd, items, ok
from tests.container.notification.support import Subscriber, expression
from tests.container.ports.test_wsrf_properties import CLASSAD, DOCUMENT, query
from tests.container.wire import Wire
from tests.pool import eventually
from tests.services.support import Condor

BYTES = "\x01\x1b]0;title\x07\x7f\x9b\r\u2028\ufffe\uffff\udcff"  # A file's name can hold these.
ODD = f"{BYTES}\0\ud800"
DRIVES_A_TERMINAL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
PLAIN = {"Cmd": "/bin/true", "TransferExecutable": False}
DESCRIPTIONS = """Mine JobBatchName JobDescription DAGNodeName AcctGroup AccountingGroup AcctGroupUser
    ConcurrencyLimits JobPrio KillSig SubmitEventNotes SubmitEventUserNotes OnExitHoldReason NiceUser
    JobLeaseDuration JobMaxVacateTime JobAdInformationAttrs DAGManJobId Rank ImageSize"""


@pytest.fixture
def condor(pool, monkeypatch):
    monkeypatch.setenv("GRIDCONTAINER_HOME", str(pool.home.path))
    Wire(pool).up()
    yield (condor := Condor(pool))
    condor.clear()
    limits.apply({})


def submit(condor, **attributes):
    ad = ClassAd(PLAIN | {"Iwd": str(condor.folder), "UserLog": str(condor.folder / "log")} | attributes)
    return condor.call(messages.Submit(jobs=(Ad(text=ad),))).job_ids[0]


def shown(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False, color=True)
    assert not DRIVES_A_TERMINAL.search(result.output_bytes.decode()), arguments
    assert result.exit_code == 0, result.output
    return result.stdout


def ask_everything(condor, birdbath, job_ids):
    """Each reply is checked against the schemas. Returns the jobs, as each form gives them."""
    wire, found = Wire(condor.pool), []
    for kind in messages.QueryJobs, messages.QueryHistory:
        for form in AdFormat:
            found += wire.call("Scheduler", kind(format=form)).parsed()
    for service in "Scheduler", "Collector", "Accountant", "Negotiator", "Startd":
        for body in DOCUMENT, query("//*[contains(., 'title')]"), query("true", CLASSAD):
            assert (reply := wire.send(body, service)).status == 200, reply.reason
    assert len(wire.data("Scheduler", CONDOR["job"], Ad)) == len(condor.queue())
    events = wire.call("Scheduler", messages.GetEvents(projections=("Mine", "Args"))).events
    assert {event.job_id for event in events} == set(job_ids)
    assert len(items(ok(birdbath.getJobAds(None, "true")).classAdArray)) == len(condor.queue())
    for verb in "q", "history":
        shown(verb), shown(verb, "--long"), shown(verb, "--attributes", "Mine,Args,HoldReason")
        json.loads(text := shown(verb, "--json"))
        found += parse_ads(text)
    for job_id in job_ids:
        with contextlib.suppress(NotFound):  # It has left the queue.
            wire.call("PoolView", ExplainJob(job_id))
        shown("why", job_id)
    shown("status"), shown("userprio"), shown("userprio", "--json"), shown("inspect", "Scheduler")
    assert not DRIVES_A_TERMINAL.search(wire.http("GET", "/metrics").body.decode())
    return found


def test_in_attributes_file_names_and_output(condor, consumer):
    """One test, so that each question meets them all, in one container."""
    wire, birdbath = Wire(condor.pool), Schedd(condor.pool.url, condor.pool.token)
    subscriber = Subscriber(wire)
    mentioning = expression("//*[contains(., 'title')]", "XPath", "MessageContent")
    subscriber.subscribe(consumer.url, to="Scheduler", filters=mentioning)
    pulled = subscriber.subscribe(to="Scheduler")

    described = dict.fromkeys(DESCRIPTIONS.split(), ODD) | {
        "Inside": ((ODD,), ClassAd({ODD: ODD})),
        "Computed": parse_expr(r"""strcat("\001\377", '\033')"""),
        ODD: 1,
        "two words": 2,
        "OnlyC1": "\x9b\u00e9",
    }
    condor.write("echo.sh", '#!/bin/sh\nprintf "%s\\0" "$1"; echo made > "made$1"', executable=True)
    echo = {"Cmd": str(condor.folder / "echo.sh"), "Arguments": f"'{BYTES}'", "Out": f"out{BYTES}"}
    waiting = submit(condor, **described, Requirements=False)
    ran = submit(condor, **described, **echo, ShouldTransferFiles="YES")
    held = [
        submit(condor, Cmd=f"/{BYTES}"),
        submit(condor, Args=ODD),
        submit(condor, TransferOutput=BYTES, ShouldTransferFiles="YES"),
        submit(condor, OnExitHold=True, OnExitHoldReason=ODD),
    ]
    condor.finish(ran)
    reasons = [condor.held(job_id)["HoldReason"] for job_id in held]
    assert [BYTES in reason for reason in reasons] == [True, False, True, True]

    printed = os.fsencode(BYTES) + b"\0"
    assert condor.read(f"made{BYTES}") == "made\n"
    assert wire.call("PoolView", ReadOutput(ran)).data == printed
    assert len(wire.call("Scheduler", messages.ListJobFiles(ran)).files) >= 2

    found = ask_everything(condor, birdbath, [waiting, ran, *held])
    for job_id in waiting, ran:
        # A ClassAd's string is bytes, so the forms in its own syntax give half a character as three.
        mine = [ad["Mine"] for ad in found if job_id_of(ad) == job_id]
        assert len(mine) == len(AdFormat) + 1
        assert set(mine) == {ODD, f"{BYTES}\0\udced\udca0\udc80"}
    constraint = r'Mine == "\001" || regexp("\\xff", Mine)'
    assert [job_id_of(ad) for ad in condor.queue(constraint=constraint)] == [waiting]

    assert sum("Held" in note.texts("type") for note in subscriber.pull(pulled)) == len(held)
    eventually(lambda: sum("Held" in note.texts("type") for note in consumer.notes) >= 3)
    eventually(lambda: (condor.folder / "log").read_bytes().count(b"Job was held") == len(held))
    assert not DRIVES_A_TERMINAL.search(condor.read("log"))
    for line in condor.pool.home.log.read_text().splitlines():
        assert json.loads(line)["level"] != "error"
