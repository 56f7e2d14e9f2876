"""The Shadows of jobs that a real pool runs. What both engines promise of them is in tests/contract."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from gridcondor.messages.common import CONDOR, Ad, NotSupported, WrongState
from gridcondor.messages.execution import Ending, GetStatus, Phase, Stream, Tail, Vacate
from gridcondor.messages.scheduler import Submit
from gridcontainer.messages import core, ogsi
from gridcontainer.soap import InvalidRequest, NotAuthorized, Unavailable
from tests.container.wire import Wire
from tests.contract.support import Submitter, User
from tests.htcondor.front import Front
from tests.htcondor.site import ALICE, BOB, RELEASE, Site
from tests.htcondor.unsupported import assert_refuses_what_it_lists
from tests.pool import eventually

TALKER = """
    echo first; echo trouble >&2
    until [ -e {0}/gate.go ]; do sleep 0.02; done
    echo second
    until [ -e {0}/end.go ]; do sleep 0.02; done
    echo last; exit 3
"""
IN_A_SANDBOX = "should_transfer_files = YES\n"


@pytest.fixture(scope="module")
def front():
    """Its `condor_tail` notes each run."""
    with Site(slots=3) as site:
        (folder := site.folder / "bin").mkdir()
        (folder / "runs").touch()
        (folder / "condor_tail").write_text(
            f'#!/bin/sh\necho >> {folder}/runs\nexec {RELEASE}/bin/condor_tail "$@"\n'
        )
        (folder / "condor_tail").chmod(0o755)
        (config := site.folder / "container_config").write_text(f"{site.config.read_text()}BIN = {folder}\n")
        with contextlib.closing(Front(site, config=str(config), poll=0.5)) as front:
            yield front.up()


@pytest.fixture
def condor(front):
    yield (condor := Submitter(front))
    condor.clear()


def shadow_of(condor, job_id):
    """As soon as the ad names it."""
    return eventually(lambda: condor.job(job_id).get("ShadowHandle"))


def listed(condor):
    return [one.handle for one in condor.call(core.ListServices(CONDOR["Shadow"]), "Registry").services]


def test_a_job_from_condor_submit_has_a_shadow_that_is_its_owners_alone(condor, front):
    text = "executable = /bin/sleep\narguments = 100\noutput = out\n" + IN_A_SANDBOX + "queue"
    (job_id,) = front.site.submit(text)
    with User(front, ALICE) as alice, User(front, BOB) as bob:
        shadow = shadow_of(alice, job_id)
        path = shadow.split("/", 3)[3]
        assert path == f"Shadow/{job_id.replace('.', '-')}-1"
        assert alice.call(GetStatus(), shadow).job_id == job_id
        assert alice.call(GetStatus(Phase.STAGING_IN, 30), shadow).phase is Phase.RUNNING
        assert alice.call(Tail(), shadow).size == 0
        for request in GetStatus(), Tail(), Vacate(), ogsi.Destroy():
            with pytest.raises(NotAuthorized):
                bob.call(request, shadow)
        with pytest.raises(WrongState, match="keeps no stderr"):
            alice.call(Tail(Stream.STDERR), shadow)
        with pytest.raises(InvalidRequest, match="negative"):
            alice.call(Tail(offset=-1), shadow)
        for other in f"{path}0", path.replace("/", "/0"), "Shadow/999-0-1", "Shadow/x":
            with pytest.raises(ogsi.NoSuchService):
                alice.call(GetStatus(), other)

        wire = Wire(front)
        assert wire.data(path, CONDOR["jobAd"], Ad)[0].parsed()["Owner"] == ALICE
        assert_refuses_what_it_lists(wire, path, 15)
        condor.call(core.DeactivateService("ShadowFactory"), "Master")
        assert wire.data(path, CONDOR["phase"], Phase) == [Phase.RUNNING]
        assert (listed(bob), wire.data("ShadowFactory", CONDOR["shadowCount"], int)) == ([shadow], [1])

        alice.call(ogsi.Destroy(), shadow)
        assert shadow not in listed(alice)
        assert "Evicted" in alice.types(job_id)


def test_tail_follows_a_job_wherever_it_writes(condor, front):
    """In place, in its sandbox, and streamed."""
    with contextlib.ExitStack() as stack:
        followers = []
        for text in "", IN_A_SANDBOX, IN_A_SANDBOX + "stream_output = true":
            job_id = Submitter(front).script(TALKER.format(condor.folder), text)
            followers.append((job_id, stack.enter_context(condor.popen("tail", "-f", job_id))))
            stack.callback(followers[-1][1].kill)
        assert [follower.stdout.readline() for _, follower in followers] == ["first\n"] * 3
        condor.let_go()
        assert [follower.stdout.readline() for _, follower in followers] == ["second\n"] * 3
        shadow = shadow_of(condor, job_id := followers[1][0])
        assert condor.cli("tail", "--stderr", job_id).stdout == "trouble\n"
        chunk = condor.call(Tail(length=3), shadow)
        assert (chunk.data, chunk.offset, chunk.size) == (b"nd\n", 10, 13)
        with ThreadPoolExecutor(1) as thread:
            ending = thread.submit(Wire(front).call, shadow.split("/", 3)[3], GetStatus(Phase.RUNNING, 30))
            condor.let_go("end")
            status = ending.result()
        if status.phase is not Phase.ENDED:
            status = condor.call(GetStatus(status.phase, 30), shadow)
        assert (status.outcome.ending, status.outcome.update["ExitCode"]) == (Ending.EXITED, 3)
        assert [follower.communicate(timeout=30) for _, follower in followers] == [("last\n", "")] * 3
    eventually(lambda: not listed(condor))


def test_a_sandbox_is_read_once_for_many_and_only_up_to_a_limit(condor, front):
    program = "echo spooled; head -c 5000000 /dev/zero >&2; echo again; sleep 100"
    text = f"executable = /bin/sh\narguments = \"-c '{program}'\"\noutput = out\nerror = err\nqueue"
    runs = front.site.folder / "bin/runs"
    with User(front, ALICE) as alice:
        (job_id,) = alice.call(Submit(text)).job_ids
        shadow = shadow_of(alice, job_id)
        eventually(lambda: alice.call(Tail(offset=0, wait=30), shadow).data == b"spooled\nagain\n")
        before = runs.stat().st_size
        assert b"".join(alice.call(Tail(offset=n, length=1), shadow).data for n in range(100)).split() == [
            b"spooled",
            b"again",
        ]
        assert runs.stat().st_size - before < 10
        assert "past the limit of 4,194,304" in alice.cli("tail", "--stderr", job_id, expect=1).stderr

        def refusal():
            try:
                alice.call(Tail(), shadow)
            except NotSupported as fault:
                return fault.description

        runs.with_name("condor_tail").chmod(0o644)
        try:
            assert "condor_tail is not in" in eventually(refusal)
        finally:
            runs.with_name("condor_tail").chmod(0o755)


def test_why_judges_by_the_real_slots(condor):
    job_id = condor.submit("executable = /bin/true\nrequest_memory = 2048")
    said = condor.cli("why", job_id).stdout
    assert "can never match" in said
    assert "Memory is 1" in said


def test_shadows_come_back_after_the_schedd(condor, front):
    front.site.stop_schedd()
    try:
        with pytest.raises(Unavailable):
            Wire(front).call("Shadow/77-0-1", GetStatus())
    finally:
        front.site.start_schedd()
    (job_id,) = front.site.submit("executable = /bin/sleep\narguments = 100\nqueue")
    assert eventually(lambda: listed(condor)) == [shadow_of(condor, job_id)]
