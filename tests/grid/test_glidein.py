"""Glide-ins: how many are wanted, what they may do, and jobs that run in them."""

import json
import time

import pytest

from gridcondor.classad import ClassAd, parse_expr
from gridcondor.collector._service import MAX_SLOTS_OF_A_USER
from gridcondor.engines.embedded._leases import lease_for
from gridcondor.glideins._supply import Stock, change_wanted, cpus_wanted
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import Ad, AdFormat
from gridcondor.messages.matchmaking import Advertise, QueryAds
from gridcontainer.client import Client
from gridcontainer.messages.core import ListTokens
from gridcontainer.security import account_name
from gridcontainer.soap import LimitExceeded, NotAuthorized
from tests.languages.support import job, slot
from tests.network.support import Cluster, until
from tests.pool import Pool, eventually
from tests.services.support import Condor

WHERE = "executable = /bin/sh\ntransfer_executable = false\narguments = \"-c 'echo $_CONDOR_SCRATCH_DIR'\"\n"


@pytest.mark.parametrize(
    ("demand", "stock", "change"),
    [
        (5, Stock(0, 0, 0), 3),
        (5, Stock(2, 0, 0), 1),
        (5, Stock(0, 2, 4), 1),
        (100, Stock(1, 2, 0), 1),
        (100, Stock(0, 4, 0), 0),
        (1, Stock(3, 0, 0), -2),
        (0, Stock(1, 3, 6), -1),
    ],
)
def test_the_supply_follows_the_idle_jobs_up_to_the_cap(demand, stock, change):
    assert change_wanted(demand, stock, cpus=2, cap=4) == change


def test_a_job_that_no_glidein_would_run_is_no_demand():
    def wanted(lines, sample=None):
        return cpus_wanted(job(lines), sample, cpus=2, memory=None)

    assert [wanted(f"request_cpus = {count}") for count in (1, 2, 3)] == [1, 2, 0]
    assert [wanted("requirements = TARGET.Rare", sample) for sample in (None, slot(), slot(Rare=True))] == [
        1,
        0,
        1,
    ]


def test_a_glidein_is_not_waited_for_as_long_as_a_machine_unless_the_job_asks():
    glidein = slot(IS_GLIDEIN=True, HasReconnect=True)
    leases = [lease_for(job(lines), glidein, remote=True) for lines in ("", "job_lease_duration = 900")]
    assert leases == [300, 900]


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """A container with no slots and no TLS, which takes other users' jobs."""
    pool = Pool(tmp_path_factory.mktemp("bare"))
    pool.configure(f'[accounts]\nshared = "{account_name()}"\n[grid.managers]\nfork = true')
    yield pool.up("--role", "manager", "--role", "submit")
    pool.close()


def as_user(pool, name):
    return {"GRIDCONTAINER_URL": pool.url, "GRIDCONTAINER_TOKEN": pool.user(name)}


def groups(pool):
    return pool.client.call("Collector", QueryAds("Glideins", format=AdFormat.JSON)).parsed()


def passes(pool):
    return [one for one in pool.client.call("Master", ListTokens()).tokens if "@glidein-" in one.user]


@pytest.mark.slow
def test_automatic_glideins_come_for_a_users_jobs_serve_only_them_and_leave(bare, tmp_path):
    condor, alice = Condor(bare, tmp_path), as_user(bare, "alice@example.org")
    collector = bare.cli("private", "collector", env=alice).stdout.strip()
    others = condor.submit(WHERE)
    bare.cli("glidein", "fork", "--auto", 2, "--idle", 2, "--collector", collector, env=alice)
    assert groups(bare)[0]["SubmittedGlideins"] == 0

    condor.write(
        "gated.sh", f"#!/bin/sh\nuntil [ -e {tmp_path}/go ]; do sleep 0.05; done; pwd", executable=True
    )
    condor.write("job.sub", "executable = gated.sh\noutput = out.$(Process)\nqueue 5")
    with bare.popen("run", "job.sub", env=alice, cwd=tmp_path) as run:
        until(lambda: len(condor.queue(constraint="JobStatus == 2 && JobUniverse == 5")) == 2)
        assert len(json.loads(bare.cli("status", "--collector", collector, "--json", env=alice).stdout)) == 4
        assert condor.slots() == {}
        (tmp_path / "go").touch()
        assert run.wait(30) == 0, run.stderr.read()
    assert all("/glidein-" in condor.read(f"out.{number}") for number in range(5))

    until(lambda: not groups(bare)[0]["JoinedGlideins"])
    assert passes(bare) == []
    assert [one["JobStatus"] for one in condor.queue()] == [1]
    assert "Stopped 1 group" in bare.cli("glidein", "--stop", "all", env=alice).stdout
    condor.call(messages.RemoveJobs((others,)))


@pytest.mark.slow
def test_a_users_glidein_is_not_trusted_with_anothers_work(bare, tmp_path):
    """Its "Python" only keeps the papers, so the test can do all that a dishonest glide-in could."""
    condor, bob = Condor(bare, tmp_path), as_user(bare, "bob@example.org")
    fake = condor.write(
        "python",
        f"#!/bin/sh\ncat > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/papers; exec sleep 60",
        executable=True,
    )
    bare.cli("glidein", "fork", "--for-everyone", env=bob, expect=1)
    bare.cli("glidein", "fork", "--python", fake, env=bob)
    eventually((tmp_path / "papers").exists)
    papers = json.loads(condor.read("papers"))
    assert papers["token"] not in str([dict(ad) for ad in condor.queue() + groups(bare)])

    glidein = Client(url=bare.url, token=papers["token"])
    anyones = ClassAd(
        {"MyType": "Machine", "Name": f"slot1@{papers['name']}", "MyAddress": "gsh://None/Startd"}
    )
    anyones.update(Requirements=parse_expr("true || false"), AccountingGroup="alice", SlotWeight=1e9)
    glidein.call("Collector", Advertise((Ad(text=anyones),), 2))
    shown = condor.slots()["slot1"]
    assert [
        shown["Requirements"].is_true(shown, ClassAd({"User": f"{name}@example.org"}))
        for name in ("bob", "alice")
    ] == [True, False]
    assert ("AccountingGroup" in shown, shown["SlotWeight"]) == (False, 0)
    many = [{"MyType": "Machine", "Name": str(number)} for number in range(MAX_SLOTS_OF_A_USER + 1)]
    for ads in many, [{**anyones, "Padding": "x" * 70_000}]:
        with pytest.raises(LimitExceeded):
            glidein.call("Collector", Advertise(tuple(Ad(text=ClassAd(ad)) for ad in ads)))
    for service, request in (
        ("Collector", Advertise((Ad(text=ClassAd({**anyones, "MyType": "Lender"})),))),
        ("Scheduler", messages.ReportProgress("1.0", "attempt")),
        ("Scheduler", messages.Submit("executable = /bin/true\nqueue")),
    ):
        with pytest.raises(NotAuthorized):
            glidein.call(service, request)

    name = groups(bare)[0]["Name"]
    bare.cli("glidein", "--stop", name, env=as_user(bare, "eve@example.org"), expect=1)
    bare.cli("glidein", "--stop", name, env=bob)
    with pytest.raises(NotAuthorized):
        glidein.call("Collector", QueryAds())
    assert condor.queue() == []


@pytest.mark.slow
def test_a_glidein_that_fails_says_why(bare, tmp_path):
    fake = Condor(bare, tmp_path).write(
        "python", "#!/bin/sh\necho No module named gridcondor; exit 1", executable=True
    )
    assert (
        "No module named gridcondor"
        in bare.cli("glidein", "fork", "--python", fake, "--wait", expect=1).stderr
    )
    bare.cli("glidein", "--stop", "all")
    assert "batch slurm" in bare.cli("glidein", "batch", expect=2).stderr
    assert (groups(bare), passes(bare)) == ([], [])


@pytest.mark.slow
def test_a_submit_members_glidein_joins_over_tls_and_outlasts_the_manager(tmp_path):
    cluster = Cluster(tmp_path)
    try:
        head, login = cluster.manager(), cluster.member("submit", config="[grid.managers]\nfork = true")
        login.cli("glidein", "fork", "--wait")
        condor = Condor(login)
        job_id = condor.gated(text="output = out")
        head.kill()
        head.up()
        condor.let_go()
        assert condor.finish(job_id)["LastRemoteHost"].partition("@")[2].startswith("glidein-")
        assert (condor.read("gate.result"), len(condor.starts())) == ("done\n", 1)
        until(lambda: groups(head))
        login.cli("glidein", "--stop", "all")
        assert (condor.queue(), passes(head)) == ([], [])
    finally:
        cluster.close()


@pytest.mark.slow
def test_200_jobs_run_through_glideins_on_slurm(pool, slurm):
    pool.environment |= slurm.environment
    condor = Condor(pool.up("--role", "manager", "--role", "submit"))
    pool.cli("glidein", "slurm", "--auto", 2, "--cpus", 4, "--idle", 2)
    pool.write("job.sub", f"{WHERE}output = out.$(Process)\nqueue 200")
    began = time.monotonic()
    pool.cli("run", "job.sub")
    print(f"200 jobs took {time.monotonic() - began:.1f} s")
    assert all("/glidein-" in condor.read(f"out.{number}") for number in range(200))

    until(lambda: not condor.queue() and not passes(pool))
    carriers = condor.history(constraint="JobUniverse == 9 && JobStatus == 4")  # They left by themselves.
    assert {(one["GridResource"], one["ExitCode"]) for one in carriers} == {("slurm", 0)}
    assert (slurm.jobs(), condor.slots()) == ([], {})
