"""Pools with a CA each. The users of the pool at `NAME.example` are `...@NAME.example`."""

import contextlib
import itertools
import time

import pytest

from gridcondor.classad import ClassAd
from gridcondor.client.lenders import lenders_of
from gridcondor.client.pool import Pool
from gridcondor.messages.claims import RequestClaim
from gridcondor.messages.common import ClaimRefused
from gridcondor.messages.execution import StartJob
from gridcondor.messages.flocking import ReportDemand
from gridcondor.messages.matchmaking import QueryAds
from gridcontainer.client.joining import head_of
from gridcontainer.messages import ogsi
from gridcontainer.security import account_name
from gridcontainer.soap import AnyElement, NotAuthorized
from tests.cli.support import IDLE, RUNNING, Case
from tests.network.support import Cluster, until
from tests.pki import Grid

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

SOON = "FLOCK_DELAY = 0.5\n"


@pytest.fixture
def other(tmp_path):
    with contextlib.closing(Cluster(tmp_path)) as made:
        yield made


def as_user(pool, user):
    """The environment of a client on another machine."""
    return {
        "GRIDCONTAINER_URL": pool.url,
        "GRIDCONTAINER_TOKEN": pool.user(user),
        "GRIDCONTAINER_HOME": str(pool.folder / "no-home"),
        "X509_CERT_DIR": str(pool.home.trusted),
    }


def submit(pool, user, script="true", *lines, queue="queue"):
    """As a remote user, so the files are spooled."""
    case = Case(pool)
    long_pause = case.pause.replace("sleep 0.02", "sleep 0.2")  # Some wait for most of a test.
    case.job(script.replace("PAUSE", long_pause), "output = out.$(Process)", *lines, queue=queue)
    case.env = as_user(pool, user)
    case.id = case.submit(env=case.env)
    return case


def delegation(pool, user, grid):
    """The line that gives a job the user's proxy."""
    env = as_user(pool, user) | {"X509_USER_PROXY": str(grid.file(grid.proxy(grid.user("ada"))))}
    return f'+DelegatedCredential = "{pool.cli("delegate", env=env).stdout.strip()}"'


def places(ads):
    return sorted(
        ad.get_str("LastRemoteHost" if "RemoteHost" not in ad else "RemoteHost").partition("@")[2]
        for ad in ads
    )


def running(case):
    return places(ad for ad in case.queued(case.id) if ad["JobStatus"] == RUNNING)


def finish(case):
    case.go()
    until(lambda: not case.queued(case.id))
    return case.finished(case.id)


def test_a_scheduler_flocks_to_further_pools_in_order(pool, cluster, other):
    """It is a personal pool, with no certificate, which nobody can dial."""
    cluster.manager()
    other.manager()
    first, delay = other.member(slots=1, nat=True), 1.5
    policy = pool.write("policy", f"FLOCK_DELAY = {delay}\nFLOCK_TO = {other.head.name}, {cluster.head.name}")
    pool.configure(f'[accounts]\nshared = "{account_name()}"\n[policy]\nfile = "{policy}"')
    pool.up("--slots", 1)
    cases = [submit(pool, "ada@a.example", "PAUSE")]
    (home,) = until(lambda: running(cases[0]))
    for lender in cluster.head, other.head:
        secret = lender.cli("invite", "laptop.example", "--role", "flock", "--users", "*@a.example").stdout
        assert "may now flock" in pool.cli("join", secret).stdout

    def runs_at(worker, place_in_order):
        """A pool hears of a job only when those before it have had their time."""
        began = time.monotonic()
        cases.append(submit(pool, "ada@a.example", "PAUSE; wc -c < job.sh"))
        assert until(lambda: running(cases[-1])) == [worker.name]
        assert time.monotonic() - began >= place_in_order * delay

    runs_at(first, 1)
    runs_at(cluster.member("submit", "execute", slots=1), 2)
    until(lambda: other.ads(constraint='RemoteUser == "ada@a.example"'))
    until(lambda: [ad["Name"] for ad in other.head.json("userprio")] == ["ada@a.example"])
    for case in cases[1:]:
        assert finish(case)[0]["ExitCode"] == 0

    # Large files go both ways. One who was not named in the invitation stays at home.
    stranger = submit(pool, "eve@b.example")
    (large := pool.folder / "large").write_bytes(b"x" * 5 * 2**20)
    case = submit(pool, "ada@a.example", "cat large", f"transfer_input_files = {large}")
    case.cli("wait", case.id, env=case.env)
    case.cli("fetch", case.id, env=case.env)
    assert (case.folder / "out.0").read_bytes() == large.read_bytes()
    until(lambda: "not invited to bring the jobs of 'eve@b.example'" in other.head.home.log.read_text())
    assert stranger.statuses(stranger.id) == [IDLE]
    finish(cases[0])
    assert places(finish(stranger)) == [home]

    # The guest's certificate is good for flocking, and for nothing else.
    guest = head_of(*pool.home.flocks()[0])
    slot = cluster.ads(constraint="PartitionableSlot")[0]
    for service, request in (("Collector", QueryAds()), ("Flocking", ReportDemand(1))):
        with pytest.raises(NotAuthorized, match="is of another pool"):
            guest.call(service, request)
    guest.prefix = f"/pool/{slot['MyAddress'].split('/')[2]}"
    job = ClassAd({"User": "ada@a.example", "Cmd": "/bin/true", "Requirements": True})
    local = ClassAd({"User": "bob@b.example"}, parent=job)

    def start(order):
        return ogsi.CreateService(creation_parameters=ogsi.Extensibility(AnyElement.of(order)))

    for request, fault, cause in [
        (RequestClaim("c", "slot9@nowhere", job), ClaimRefused, "has not been offered"),
        (RequestClaim("c", slot["Name"], local), NotAuthorized, "was not invited to bring"),
        (start(StartJob(job)), NotAuthorized, "on a claim"),
        (start(StartJob(local, "a", "c")), NotAuthorized, "was not invited to bring"),
        (ogsi.Destroy(), NotAuthorized, "does not pass between pools"),
    ]:
        with pytest.raises(fault, match=cause):
            guest.call("Startd", request)


def test_gateways_lend_each_other_idle_slots(cluster, other, tmp_path):
    """Only the managers know of the other pool."""
    a = cluster.manager(policy=SOON + "GATEWAY_BORROW = MY.Secret =!= true")
    b = other.manager("submit", policy=SOON + 'GATEWAY_LEND = TARGET.Project =!= "mining"')
    submitter, ours = cluster.member("submit"), cluster.member(slots=1, nat=True)
    theirs = other.member(config='[startd]\ncpus = 1\nstart = "TARGET.Noisy =!= true"')
    blocker = submit(submitter, "ada@a.example", "PAUSE")
    assert until(lambda: running(blocker)) == [ours.name]
    secret = b.cli("invite", a.name, "--role", "gateway", "--users", "*@a.example").stdout
    assert "--users is needed" in a.cli("join", secret, expect=2).stderr
    a.cli("join", secret, "--users", "*@b.example")

    kept = submit(
        submitter,
        "ada@a.example",
        "true",
        "+Secret = $(Process) == 0",
        '+Project = $(Process) == 1 ? "mining" : ""',
        "+Noisy = $(Process) == 2",
        queue="queue 3",
    )
    proxy = delegation(submitter, "ada@a.example", Grid(tmp_path))
    lent = submit(submitter, "ada@a.example", 'PAUSE; test -s "$X509_USER_PROXY"', proxy, queue="queue 3")
    assert until(lambda: running(lent)) == [theirs.name]
    assert (cluster.machines(), lenders_of(Pool(submitter.client))) == ({ours.name}, [b.name])

    # The lender's own user is next, though the borrower has more jobs for the same claim.
    own = submit(b, "bob@b.example", "PAUSE")
    until(lambda: other.ads("Scheduler", "TotalIdleJobs > 0 && isUndefined(FlockedFrom)"))
    lent.go()
    assert until(lambda: running(own)) == [theirs.name]
    assert len(lent.finished(lent.id)) == 1
    finish(own)
    assert places(finish(lent)) == [theirs.name] * 3
    assert {(ad["NumJobStarts"], ad["ExitCode"]) for ad in lent.finished(lent.id)} == {(1, 0)}
    assert kept.statuses(kept.id) == [IDLE] * 3  # By the borrower's policy, the lender's, and the owner's.
    finish(blocker)
    assert places(finish(kept)) == [ours.name] * 3

    # And the other way, through a restart of the lender's manager.
    both = submit(b, "bob@b.example", "PAUSE", queue="queue 2")
    until(lambda: {ad.get_int("NumJobStarts") for ad in both.queued(both.id)} == {1})
    a.kill()
    a.up()
    finished = finish(both)
    assert places(finished) == sorted((ours.name, theirs.name))
    assert {ad["NumJobStarts"] for ad in finished} == {1}


def test_two_pools_flock_to_each_other(cluster, other):
    clusters = {"a.example": cluster, "b.example": other}
    pools = {
        domain: one.manager(
            "submit", "execute", policy=SOON, config=f'[startd]\nattributes = {{ Site = "{domain}" }}'
        )
        for domain, one in clusters.items()
    }
    pairs = list(itertools.permutations(pools, 2))
    for guest, host in pairs:
        pools[guest].cli("join", clusters[host].secret(guest, "flock", users=(f"*@{guest}",)))
    for guest, host in pairs:
        (large := pools[guest].folder / "large").write_bytes(b"x" * 2**21)
        lines = (f'requirements = Site == "{host}"', f"transfer_input_files = {large}")
        case = submit(pools[guest], f"ada@{guest}", "pwd; wc -c < large", *lines)
        assert lenders_of(Pool(pools[guest].client)) == [pools[host].name]
        case.cli("wait", case.id, env=case.env)  # Though no slot of its own pool suits it.
        case.cli("fetch", case.id, env=case.env)
        assert case.read("out.0").startswith(str(pools[host].scratch))
        assert case.read("out.0").endswith(f"\n{2**21}\n")
