"""A ManagedJob's states, holds and endings."""

import pytest

import gridcontainer
from gridcondor.messages import gram
from gridcondor.messages.common import CONDOR, FileInfo, InvalidJob, UnknownFile
from gridcondor.messages.scheduler import ListJobFiles, QueryJobs, ReadJobFile, ReleaseJobs, RemoveJobs
from gridcontainer.client import Client
from gridcontainer.messages import ogsi
from gridcontainer.messages.wsa import EndpointReference
from gridcontainer.messages.wsn import Subscribe
from gridcontainer.soap import InvalidRequest, NotAuthorized
from tests.gram.support import Desk
from tests.pool import eventually, is_alive

slow = pytest.mark.slow


def test_a_job_is_staged_run_and_cleaned_up_and_tells_each_state(engine_pool, consumer):
    desk = Desk(engine_pool)
    desk.write("in.txt", "hello\n")
    desk.write("shout.sh", "#!/bin/sh\ntr a-z A-Z < copy.txt | tee out.txt; exit 3\n", executable=True)
    job = desk.create(
        f"""&(executable=shout.sh)(stdout=said)(file_stage_in=(client:in.txt {desk.path}/copy.txt))
        (file_stage_out=(out.txt client:results/))(file_clean_up=copy.txt out.txt said)
        (hold_state=StageIn)""",
        subscription=Subscribe(EndpointReference(consumer.url)),
    )
    job.until("StageIn", holding=True)
    (refusal,) = desk.client.call("Scheduler", ReleaseJobs(job.created.job_ids)).refusals
    assert (refusal.reason, (desk.path / "copy.txt").exists()) == (gram.NOT_STAGED, False)
    job.call(gram.ReleaseManagedJob())
    assert job.done().exit_code == 3
    assert desk.read("results/out.txt") == "HELLO\n"
    assert {path.name for path in desk.path.iterdir()} == {"gated.sh", "in.txt", "shout.sh", "results"}
    assert job.read(1).chunk.data == b"ELLO\n"  # Although its file has been cleaned up.

    def told():
        return [note.text("state") for note in consumer.notes if note.name == "ManagedJobEvent"]

    eventually(lambda: "Done" in told())
    assert told() == ["StageIn", "StageIn", "Pending", "Active", "StageOut", "CleanUp", "Done"]


def test_a_submitter_elsewhere_sends_files_once_and_alone_gets_the_outputs(embedded_pool):
    pool = embedded_pool
    alice, bob = (Client(url=pool.url, token=pool.user(f"{one}@example.org")) for one in ("alice", "bob"))
    desk, sent = Desk(pool, alice), (FileInfo("../a", data=b"up\n"), FileInfo("b", data=b"here\n"))
    text = '&(executable=/bin/cat)(arguments=a b)(stagein=../a b)(stdout="client:../out")(count=2)'
    job = desk.create(text, files=sent, submission_id="once")
    again = desk.create("not even RSL", submission_id="once").created
    assert (again.repeated, again.handle, again.job_ids) == (True, job.handle, job.created.job_ids)
    job.done()
    first = job.created.job_ids[0]
    assert [file.name for file in alice.call("Scheduler", ListJobFiles(first)).files] == ["../out"]
    assert alice.call("Scheduler", ReadJobFile(first, "../out")).data == b"up\nhere\n" * 2
    with pytest.raises(UnknownFile):
        job.call(ReadJobFile(first, "../sent/b"))
    stream = job.parts[0].stdout
    for service, request in (job.handle, gram.QueryManagedJob()), (stream, gram.ReadStream()):
        with pytest.raises(NotAuthorized):
            bob.call(service, request)
    survey = gram.SurveyManagedJobs((job.handle, "gsh://a/ManagedJob/b"))
    assert [len(one.call(gram.FACTORY, survey).jobs) for one in (alice, bob)] == [1, 0]
    session = job.ads()[0]["Iwd"]
    job.destroy()
    assert not any(str(path) in session for path in pool.scratch.iterdir())
    with pytest.raises(ogsi.NoReferencesAvailable):
        alice.call(stream, gram.ReadStream())
    with pytest.raises(InvalidJob, match="has since been destroyed"):
        desk.create(text, files=sent, submission_id="once")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(jobmanager=sge)", "x.rsl:1: there is no job manager sge here"),
        ("\n(stagein=gsiftp://example.invalid/a)", "x.rsl:2: stagein: nothing here can transfer gsiftp:"),
        ("\n(stagein=absent)", "x.rsl:2: stagein: there is no absent in /"),
        ("(credential=gsh://a/Credential/b)", "x.rsl:1: the delegated credential gsh://a/Credential/b"),
        ("(restarts=101)", "x.rsl:1: the site's policy refuses it: 101 restarts are past"),
    ],
)
def test_a_refusal_leaves_nothing_and_a_dry_run_only_warns(desk, text, cause):
    def state():
        count = desk.client.service_data(gram.FACTORY, CONDOR["instanceCount"])[0].decode(int)
        return count, sorted(desk.pool.scratch.glob("gridcontainer-job-*"))

    before, text = state(), f"&(executable=/bin/true){text}"
    with pytest.raises((InvalidJob, NotAuthorized), match=cause):
        desk.create(text)
    dry = desk.create(text, dry_run=True).created
    assert (dry.handle, len(dry.descriptions), state()) == (None, 1, before)
    assert cause in dry.warnings[0].replace(" warning:", "")


def test_the_public_client_knows_it_by_its_wsdl(embedded_pool):
    factory = gridcontainer.connect(gram.FACTORY, url=embedded_pool.url, token=embedded_pool.token)
    with pytest.raises(InvalidRequest, match="give a createManagedJob"):
        embedded_pool.client.call(gram.FACTORY, ogsi.CreateService())
    created = factory.createManagedJob(text="&(executable=/bin/true)(hold_state=Pending)")
    job = gridcontainer.connect(created["handle"], url=embedded_pool.url, token=embedded_pool.token)
    assert job.cancelManagedJob(reason="enough")["fault"] == "enough"
    entry = embedded_pool.client.service_data("RegistryEntry/ManagedJobFactory", ogsi.OGSI["content"])
    (listed,) = entry[0].decode(ogsi.EntryContent).values[1:]
    assert [one.name for one in listed.decode(gram.JobManagerList).managers if one.preferred] == ["pool"]


@slow
def test_each_hold_state_stops_it_before_that_work(desk):
    text = (
        "&(executable=/bin/sh)(arguments=-c 'echo > {0}')(file_stage_out=({0} {0}.copy))(file_clean_up={0})"
    )
    states = ("Pending", "StageOut", "CleanUp")
    jobs = [desk.create(text.format(state) + f"(hold_state={state})") for state in states]
    for job, state in zip(jobs, states, strict=True):
        job.until(state, holding=True)
    assert {path.name for path in desk.path.glob("[A-Z]*")} == {"StageOut", "CleanUp", "CleanUp.copy"}
    desk.client.call("Scheduler", ReleaseJobs(jobs[0].created.job_ids))
    for job in jobs[1:]:
        job.call(gram.ReleaseManagedJob())
    for job in jobs:
        job.done()
    assert {path.name for path in desk.path.glob("[A-Z]*")} == {f"{state}.copy" for state in states}


@slow
def test_it_fails_if_it_is_cancelled_removed_or_cannot_run(desk):
    cancelled, removed, destroyed = (
        desk.create(f"&{desk.gated(name)}(stdout={name}.out)(file_stage_out=({name}.out {name}.copy))")
        for name in "abc"
    )
    broken = desk.create("&(executable=/no/such/program)")
    pids = [desk.starts(name=name)[0] for name in "abc"]
    removed.until("Active")
    with pytest.raises(InvalidRequest, match="there is no part 1"):
        cancelled.call(gram.CancelManagedJob(parts=(1,)))
    cancelled.call(gram.CancelManagedJob("no longer wanted"))
    desk.client.call("Scheduler", RemoveJobs(removed.created.job_ids, reason="by hand"))
    destroyed.destroy()
    assert cancelled.failed() == "no longer wanted"
    assert "was removed: by hand" in removed.failed()
    assert "/no/such/program" in broken.failed()
    assert [path.name for path in desk.path.glob("*.copy")] == ["b.copy"]
    eventually(lambda: not any(map(is_alive, pids)))
    eventually(lambda: not desk.client.call("Scheduler", QueryJobs(broken.created.job_ids)).parsed())


@slow
def test_a_submit_file_is_staged_and_runs_in_the_pool_or_by_fork(engine_pool, engine):
    desk = Desk(engine_pool)
    desk.write("hw.sub", "executable = hw\ninput = in.$(Process)\noutput = out.$(Process)\nqueue 2\n")
    desk.write("hw", "#!/bin/sh\nrev\n", executable=True)
    desk.write("in.0", "abc\n"), desk.write("in.1", "def\n")
    text = "&(executable=hw.sub)(jobtype=condor)(stagein=hw in.0 in.1)(stageout=out.0 out.1)(min_memory=77)"
    if engine == "htcondor":  # Its jobs have another account than the container, and cannot enter a session.
        text = f"&(executable=hw.sub)(jobtype=condor)(min_memory=77)(directory={desk.path})"
    for manager in (None, "fork") if engine == "embedded" else (None,):
        job = desk.create(text, manager=manager)
        job.done()
        assert (desk.read("out.0"), desk.read("out.1"), job.read().chunk.data) == ("cba\n", "fed\n", b"cba\n")
        assert [(ad["RequestMemory"], ad.get("GridResource")) for ad in job.ads()] == [(77, manager)] * 2
        (desk.path / "out.0").unlink()
    late = desk.create(f"{text}(hold_state=StageIn)")
    assert (late.created.job_ids, "have no ids until" in late.created.warnings[-1]) == ((), True)
    late.destroy()
    desk.write("hw.sub", "executable = hw\nqueue -1\n")
    with pytest.raises(InvalidJob, match=r"hw\.sub:2: "):
        desk.create(text)


@pytest.mark.parametrize("manager", ["fork", "pool"])
def test_text_that_xml_or_a_match_would_change_reaches_the_program(desk, manager):
    text = "$$(Memory) \x1b[1m \ufffd0001"
    request = f"&(executable=/bin/echo)\f(arguments='{text}')(stdout=out)(max_wall_time=1)"
    job = desk.create(request, manager=manager)
    assert (job.done().exit_code, desk.read("out"), job.created.warnings) == (0, f"{text}\n", ())


def test_a_hold_among_the_submit_commands_lasts(desk):
    job = desk.create("&(executable=/bin/true)(condor_submit=(hold true))")
    job.until("Pending", holding=True)
    job.call(gram.ReleaseManagedJob())
    job.done()


@pytest.mark.parametrize(
    ("attribute", "cause"),
    [("(jobtype=mutliple)", "'mutliple' is not one of"), ("(stdout=file:///a%00b)", "%00 is a NUL")],
)
def test_what_could_never_run_is_refused(desk, attribute, cause):
    with pytest.raises(InvalidJob, match=f"x.rsl:1: .*{cause}"):
        desk.create(f"&(executable=/bin/true){attribute}")


def test_what_would_come_to_nothing_is_warned_of(desk):
    desk.write("x.sub", "executable = /bin/true\nqueue\n")
    text = "&(executable=x.sub)(jobtype=condor)(stagein=gated.sh)(host_count=2)"
    hosts, outputs = desk.create(text, dry_run=True).created.warnings
    assert "no effect without jobType = mpi" in hosts
    assert "name its outputs in stageout" in outputs
