"""Grid jobs that go to another container, to the pool, and to a real schedd."""

import random
from pathlib import Path

import pytest

from gridcondor.bindings.errand import CUT_SHORT
from gridcondor.classad import ClassAd
from gridcondor.condor_c._ads import forwarded, outcome_of
from gridcondor.condor_c._schedds import addresses_in
from gridcondor.gram._rsl_writing import rsl_for
from gridcondor.jobmanagers import Ending, Refused
from gridcondor.jobmanagers.remote import container_url
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import FileInfo
from gridcondor.messages.delegation import GetRequest, Refresh
from gridcontainer.messages import ogsi
from gridcontainer.security import pki
from tests.htcondor.site import ALICE
from tests.languages.support import job
from tests.pki import HOUR, Grid, secure
from tests.pool import Pool, eventually, is_alive
from tests.services.support import Condor

WITH_FILES = """
    arguments = "'two words'"
    input = in.txt
    transfer_input_files = data, large
    transfer_output_files = result, large.copy
    transfer_output_remaps = "result = kept/result"
    log = log
"""
COPYING = 'cat; echo "$1" >&2; cat data/a > result; cp large large.copy; exit 3'


def test_the_other_queue_gets_the_job_and_not_its_policy():
    ad = job(
        "universe = grid\nremote_schedd = a\nlog = l\nmax_retries = 2\nperiodic_hold = true\n"
        'scitokens_file = t\n+Colour = "red"\n+Remote_Colour = "blue"\n+Remote_Remote_Size = 3'
    )
    sent = forwarded(ad, "1.0-a", "gsh://a/Scheduler")
    assert (sent["JobUniverse"], sent["Colour"], sent["Remote_Size"]) == (5, "blue", 3)
    staying = ("GridResource", "UserLog", "OnExitRemove", "PeriodicHold", "ScitokensFile", "Owner")
    assert not [name for name in staying if name in sent]


def test_a_job_does_not_go_round_for_ever():
    ad = job("+SubmitterHops = -100")
    for _ in range(8):
        ad = forwarded(ad, "1.0-a", "gsh://a/Scheduler")
    with pytest.raises(Refused, match="to each other"):
        forwarded(ad, "1.0-a", "gsh://a/Scheduler")
    with pytest.raises(ValueError, match="to each other"):
        rsl_for(ad, (), None)


def test_the_other_side_can_set_only_numbers_in_our_ad():
    remote = ClassAd({"JobStatus": 4, "ExitCode": 1, "RemoteUserCpu": "$$(Cmd)", "Cmd": "/bin/evil"})
    assert dict(outcome_of(remote, "b").update) == {"ExitCode": 1}


def test_a_job_whose_inputs_a_schedd_lost_is_sent_again_and_any_other_removal_holds_it():
    def ending(reason):
        return outcome_of(ClassAd({"JobStatus": 3, "RemoveReason": reason}), "b").ending

    assert (ending(f"{CUT_SHORT} (by user ada)"), ending("by root")) == (Ending.EVICTED, Ending.FAILED)


def test_addresses_are_read_before_any_is_dialled():
    assert container_url("https://b:1/wsrf/services/Scheduler/") == ("https://b:1", "Scheduler")
    for bad in "ftp://b", "https://ada:secret@b", "https://b/services/../x", "b:9618":
        with pytest.raises(Refused) as refusal:
            container_url(bad)
        assert "secret" not in str(refusal.value)
    sinful = "<192.0.2.1:9618?addrs=192.0.2.1-9618+[2001-db8--1]-9618&CCBID=192.0.2.7:9618%231>"
    assert addresses_in(sinful) == {"192.0.2.1", "192.0.2.7", "2001:db8::1"}


def send_files(condor, where):
    condor.write("in.txt", "from stdin\n")
    condor.write("data/a", "from a folder\n")
    (condor.folder / "large").write_bytes(random.randbytes(5 * 2**20))
    return condor.script(COPYING, f"universe = grid\n{where}\n{WITH_FILES}".replace("    ", ""))


def check_files(condor, job_id):
    assert condor.wait(job_id).exit_code == 3, condor.job(job_id)
    assert [condor.read(name) for name in ("out", "err", "kept/result")] == [
        "from stdin\n",
        "two words\n",
        "from a folder\n",
    ]
    assert (condor.folder / "large.copy").read_bytes() == (condor.folder / "large").read_bytes()
    told = [kind for kind in condor.types(job_id) if kind in ("Submit", "Execute", "Terminated")]
    assert told == ["Submit", "Execute", "Terminated"]
    assert "Job submitted to grid resource" in condor.read("log")


def test_the_pool_is_a_job_manager(embedded_pool, tmp_path):
    condor = Condor(embedded_pool, tmp_path)
    check_files(condor, send_files(condor, "grid_resource = pool"))


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    return Grid(tmp_path_factory.mktemp("grid"))


def test_a_proxy_file_goes_with_the_job_and_a_lasting_key_does_not(embedded_pool, tmp_path, grid):
    condor, alice = Condor(embedded_pool, tmp_path), grid.user("alice")
    lines = "universe = grid\ngrid_resource = fork\nx509userproxy = "
    proxy = grid.file(grid.proxy(alice))
    condor.finish(condor.script('cat "$X509_USER_PROXY"', f"{lines}{proxy}"))
    assert condor.read("out") == proxy.read_text()
    for credential, cause in (alice, "not a proxy"), (grid.proxy(alice, -10), "has expired"):
        job_id = condor.script("", f"{lines}{grid.file(credential)}")
        assert cause in condor.held(job_id)["HoldReason"]
        condor.call(messages.RemoveJobs((job_id,)))


@pytest.fixture(scope="module")
def far(tmp_path_factory, grid):
    """Speaks TLS, and knows alice."""
    pool = secure(Pool(tmp_path_factory.mktemp("far")), grid, "[grid.managers]\nfork = true")
    yield Condor(pool.up("--slots", 4))
    pool.close()


@pytest.fixture(scope="module")
def near_pool(tmp_path_factory, grid, far):
    pool = Pool(tmp_path_factory.mktemp("near"))
    pool.configure(f"""
        [tls]
        ca_directory = "{grid.folder}"
        [notification]
        deny = ["127.9.9.9"]
        [grid]
        poll_interval = 0.5
        [grid.managers.condor]
        names = {{ "VO@far" = "{far.pool.url}" }}
    """)
    pool.write("token", far.pool.user("bob@example.org"))
    yield pool.up("--slots", 1)
    pool.close()


@pytest.fixture
def near(near_pool, tmp_path):
    return Condor(near_pool, tmp_path)


def as_bob(near, far):
    token = near.pool.folder / "token"
    return f"universe = grid\ngrid_resource = gridcontainer {far.pool.url}\nscitokens_file = {token}\n"


def copies(far, ad):
    name = f'regexp("#{ad["ClusterId"]}[.]{ad["ProcId"]}$", SubmitterGlobalJobId)'
    return far.queue(constraint=name) + far.history(constraint=name)


@pytest.mark.slow
def test_files_go_both_ways_over_two_hops_in_the_older_spelling(near, far, grid):
    proxy = grid.file(grid.proxy(grid.user("alice")))
    hops = f"grid_type = condor\nremote_schedd = VO@far\nx509userproxy = {proxy}\n"
    hops += '+remote_jobuniverse = 9\n+remote_jobgridtype = "fork"'
    check_files(near, job_id := send_files(near, hops))
    (there,) = copies(far, near.job(job_id))
    assert (there["User"], there["GridResource"]) == ("alice@example.org", "fork")


@pytest.mark.slow
def test_a_spooled_job_is_retried_by_the_local_queue(near, far):
    text = f"{as_bob(near, far)}executable = go.sh\noutput = out\nmax_retries = 1\nqueue"
    script = FileInfo("go.sh", data=b"#!/bin/sh\necho ran; exit 1", executable=True)
    (job_id,) = near.call(messages.Submit(text, files=(script,))).job_ids
    assert near.wait(job_id).exit_code == 1
    assert near.call(messages.ReadJobFile(job_id, "out")).data == b"ran\n"
    assert [one["NumJobStarts"] for one in copies(far, near.job(job_id))] == [1, 1]


@pytest.mark.slow
def test_holds_and_removals_cross_in_both_directions(near, far):
    job_id = near.gated(text=as_bob(near, far) + "output = out")
    assert near.call(messages.TailJob(job_id, offset=0, wait=20)).data == b"waiting\n"
    near.call(messages.HoldJobs((job_id,)))
    eventually(lambda: not far.queue() and not is_alive(near.starts()[0]))
    near.call(messages.ReleaseJobs((job_id,)))
    near.until_started(job_id, times=2)
    far.call(messages.HoldJobs(constraint="true", reason="the site says so"))
    held = near.held(job_id)
    assert "the site says so" in held["HoldReason"]
    eventually(lambda: not far.queue())
    near.call(messages.RemoveJobs((job_id,)))


@pytest.mark.slow
def test_a_shared_container_runs_nothing_outside_its_slots_unasked(far):
    for name in "slurm", "condor schedd pool":
        job_id = far.submit(f"universe = grid\ngrid_resource = {name}\nexecutable = /bin/true")
        assert f"grid.managers.{name.split()[0]} = true" in far.held(job_id)["HoldReason"]
    far.clear()


@pytest.mark.slow
def test_a_job_that_cannot_be_sent_is_held_with_the_cause(near, far):
    near.write("wrong", "gct_0_0")
    url = far.pool.url
    causes = {
        f"gridcontainer {url}": "no credential",
        f"gridcontainer {url}\nscitokens_file = missing": "cannot read the credential",
        f"gridcontainer {url}\nscitokens_file = wrong": "refuses the job's credential",
        f"gt4 {url}\nscitokens_file = wrong": "refuses the job's credential",
        f"gridcontainer {url}/services/Startd": "is not a Scheduler",
        "gridcontainer https://127.9.9.9:1\nscitokens_file = wrong": "notification.deny",
    }
    for lines, cause in causes.items():
        job_id = near.submit(f"universe = grid\nexecutable = /bin/true\ngrid_resource = {lines}")
        assert cause in near.held(job_id)["HoldReason"]
    near.clear()


def check_that_a_job_is_not_free_to_run_again_until_its_copy_is_cancelled(near, far):
    names, carols = ("gridcontainer", "gt4"), 'User == "carol@example.org"'
    near.write("token", far.pool.user("carol@example.org"))
    lines = f"{far.pool.url}\nscitokens_file = token"
    jobs = tuple(near.gated(name, f"universe = grid\ngrid_resource = {name} {lines}") for name in names)
    assert [one["SubmitterHops"] for one in far.queue(constraint=carols)] == [1, 1]
    far.pool.cli("token", "revoke", "carol@example.org")
    near.call(messages.HoldJobs(jobs))
    eventually(lambda: all("GridResourceUnavailableTime" in near.job(one) for one in jobs))
    near.call(messages.ReleaseJobs(jobs))
    assert len(far.queue(constraint=carols)) == 2
    near.write("token", far.pool.user("carol@example.org"))
    eventually(lambda: not any(is_alive(near.starts(name)[0]) for name in names))
    near.call(messages.RemoveJobs(jobs))
    near.until_gone(*jobs)


@pytest.mark.slow
def test_a_delegated_credential_is_refreshed_there_while_a_revoked_one_is_waited_for(near, far, grid):
    """Together, since both wait for a credential to be read again."""
    alice, handle = grid.user("alice"), near.call(ogsi.CreateService(), "Delegation").locator.handles[0]
    key = pki.requested_key(near.call(GetRequest(), handle).pem)

    def delegate(seconds):
        chain = pki.make_proxy(alice, key, seconds), *alice.chain
        near.call(Refresh(pki.chain_pem(chain).decode()), handle)

    near.write(
        "watch.sh", f"#!/bin/sh\necho $X509_USER_PROXY > {near.folder}/path\nexec sleep 60", executable=True
    )
    delegate(10)  # Each hop asks for a newer proxy when half of its own is left.
    where = f'grid_resource = condor {far.pool.url}\n+DelegatedCredential = "{handle}"'
    near.submit(f"universe = grid\nexecutable = watch.sh\n{where}")
    path = eventually(lambda: (near.folder / "path").exists() and near.read("path").strip())
    first = pki.expiry(pki.read_chain(Path(path)))
    delegate(3600)
    assert far.queue()[0]["User"] == "alice@example.org"
    check_that_a_job_is_not_free_to_run_again_until_its_copy_is_cancelled(near, far)
    eventually(lambda: pki.expiry(pki.read_chain(Path(path))) > first + 3000)
    near.clear()
    eventually(lambda: not far.queue() and "Credential/" not in far.pool.cli("services").stdout)


@pytest.mark.slow
def test_each_job_runs_once_though_both_sides_are_killed(near, far):
    near.write("mark.sh", f"#!/bin/sh\necho $1 >> {near.folder}/runs; echo $1", executable=True)
    text = (
        f"{as_bob(near, far)}executable = mark.sh\narguments = $(Process)\noutput = out.$(Process)\nqueue 40"
    )
    before = len(far.history())
    ids = near.submit_all(text)
    for side, arrived in (near, 2), (far, 12), (near, 25):
        eventually(lambda: len(far.queue()) + len(far.history()) >= before + arrived)  # noqa: B023
        side.pool.kill()
        side.pool.up("--slots", 4)
    for job_id in ids:
        near.finish(job_id)
    assert sorted(map(int, near.read("runs").split())) == list(range(40))
    assert [near.read(f"out.{number}") for number in range(40)] == [f"{number}\n" for number in range(40)]
    assert len(far.history()) == before + 40


@pytest.mark.slow
def test_a_real_schedd_runs_each_job_once_though_both_sides_are_killed(near, htcondor_site, grid):
    site, alice = htcondor_site, grid.user("alice")
    name, collector = (
        site.run("condor_status", "-schedd", "-af", "Name").stdout.strip(),
        site.run("condor_config_val", "COLLECTOR_HOST").stdout.strip(),
    )
    where = f"grid_resource = condor {name} {collector}\nscitokens_file = {site.token_for(ALICE)}"
    sent = "SubmitterAttempt =!= undefined"
    grid.proxy(alice).write(near.folder / "proxy")
    waiting = near.submit(
        f"universe = grid\n{where}\nexecutable = /bin/true\nrequirements = Rare\nx509userproxy = proxy"
    )
    (first,) = eventually(lambda: site.queue(f"{sent} && JobStatus == 1"))
    job_id = send_files(near, where)
    eventually(lambda: len(site.queue(sent)) == 2)
    near.pool.kill()
    site.kill_schedd()
    grid.proxy(alice, 2 * HOUR).write(near.folder / "proxy")
    near.pool.up("--slots", 1)

    eventually(lambda: site.queue(f"x509UserProxyExpiration > {first['x509UserProxyExpiration']} + 3000"))
    near.call(messages.RemoveJobs((waiting,)))
    check_files(near, job_id)
    eventually(lambda: not site.queue(sent) and not near.queue())
    started = site.history(f"{sent} && NumJobStarts > 0")
    assert [(one["Owner"], one["NumJobStarts"]) for one in started] == [(ALICE, 1)]
