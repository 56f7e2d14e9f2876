"""Jobs and their files under the accounts of users who do not trust each other."""

import os
import signal

import psutil
import pytest

from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import HoldCode, UnknownFile
from gridcondor.messages.execution import StartJob, Tail
from gridcontainer.messages.core import ReloadConfiguration
from gridcontainer.soap import Fault, NotAuthorized
from tests.accounts.support import ALICE, BOB, CONTAINER, SETTINGS
from tests.pool import eventually
from tests.services.support import Condor, creation

SECRET = "no job may see this\n"
TRANSFER = "should_transfer_files = YES\n"


@pytest.fixture(params=[0, CONTAINER, BOB], ids=["root's", "the container's", "another user's"])
def secret(request, site):
    """A file that Alice can see in its folder, and neither read nor write."""
    path = site.write(f"secret-{request.param}", SECRET)
    os.chown(path, request.param, request.param)
    path.chmod(0o660)
    yield path
    assert path.read_text() == SECRET


def test_only_the_runner_keeps_root(site):
    container = psutil.Process(site.home.address().pid)
    assert tuple(container.uids()) == tuple(container.gids()) == (CONTAINER,) * 3
    with open(f"/proc/{container.pid}/status") as file:
        status = dict(line.split(":", 1) for line in file)
    assert (status["Groups"].split(), int(status["CapPrm"], 16)) == ([], 0)
    assert site.runner().uids().effective == 0
    assert site.json("info")["pid"] == container.pid


@pytest.mark.parametrize("mode", ["", TRANSFER])
def test_a_job_and_all_its_files_are_its_owners(alice, mode):
    alice.write("big", "x" * 5_000_000)
    body = "id -u; id -G; env >&2; cp big copy; ls /proc/self/fd | wc -l; umask"
    alice.finish(job_id := alice.script(body, f"{mode}log = log\n" + (mode and "transfer_input_files = big")))
    assert alice.read("out").split() == [str(ALICE), str(ALICE), "4", "0022"]
    assert alice.read("copy") == alice.read("big")
    assert {path.stat().st_uid for path in alice.folder.iterdir()} == {ALICE}
    assert "Job terminated" in alice.read("log")
    for private in ("CONTAINER_SECRET", "PYTHONPATH", str(alice.pool.home.path)):
        assert private not in alice.read("err")
    assert alice.call(messages.ReadJobFile(job_id, "out")).data.decode() == alice.read("out")
    eventually(lambda: not list(alice.pool.scratch.iterdir()))


def test_a_spooled_job_runs_as_its_owner(alice):
    alice.write("job.sh", "#!/bin/sh\nid -u; head -c 5000000 /dev/zero > big", executable=True)
    alice.write("job.sub", "executable = job.sh\noutput = out\nlog = log\nqueue")
    alice.cli("run", "job.sub")
    assert (alice.read("out"), len(alice.read("big"))) == (f"{ALICE}\n", 5_000_000)


def test_a_named_account_has_its_groups_and_home(site):
    nobody = site.person("nobody")
    nobody.folder.chmod(0o777)
    text = "executable = /bin/sh\narguments = \"-c 'id; echo $HOME'\"\noutput = out"
    nobody.finish(nobody.submit(text))
    expected = os.popen("id nobody; getent passwd nobody | cut -d: -f6").read()
    assert nobody.read("out") == expected


@pytest.mark.parametrize(
    ("name", "cause"),
    [("root", "nothing runs as root"), ("daemon", "below accounts.lowest_uid"), ("carol", "gives them an")],
)
def test_a_user_without_a_fit_account_is_refused_at_submit(site, name, cause):
    with pytest.raises(NotAuthorized, match=f"jobs of {name}@example.org cannot run .*{cause}"):
        site.person(name).submit("executable = /bin/true")


def test_the_homes_token_runs_nothing_as_the_container(site):
    administrator = Condor(site)
    with pytest.raises(NotAuthorized, match="gives them an account"):
        administrator.submit("executable = /bin/true")
    with pytest.raises(NotAuthorized, match="gives them an account"):
        administrator.call(creation(StartJob(administrator.ads_of("executable = /bin/true")[0])), "Startd")


def test_no_path_link_or_remap_reaches_what_the_owner_cannot(alice, secret):
    (alice.folder / "link").symlink_to(secret)
    true = "executable = /bin/true\ntransfer_executable = false\n"
    alice.write("made.sh", "#!/bin/sh\necho mine > made", executable=True)
    alice.write("linked.sh", f"#!/bin/sh\nln -s {secret} made", executable=True)
    texts = [
        f"{true}input = link",
        f"{true}output = link",
        f"{true}error = {secret}",
        f"{true}log = link",
        f"{true}{TRANSFER}input = {secret}",
        f"{true}transfer_input_files = link",
        "executable = linked.sh\ntransfer_output_files = made",
        f'executable = made.sh\ntransfer_output_remaps = "made = {secret}"',
        'executable = made.sh\ntransfer_output_remaps = "made = link"',
        f"executable = {secret}\n{TRANSFER}",
    ]
    for text, job_id in [(text, alice.submit(text)) for text in texts]:
        assert "Permission denied" in alice.held(job_id)["HoldReason"], text
    assert not (alice.folder / "made").exists()


def test_a_link_put_in_later_is_not_followed_by_tail_or_fetch(alice, secret):
    job_id = alice.gated(text="output = out")
    shadow = alice.job(job_id)["ShadowHandle"]
    assert alice.call(Tail(wait=10), shadow).data == b"waiting\n"
    (alice.folder / "out").unlink()
    (alice.folder / "out").symlink_to(secret)
    for request, service in ((Tail(), shadow), (messages.ReadJobFile(job_id, "out"), "Scheduler")):
        with pytest.raises(UnknownFile, match="Permission denied"):
            alice.call(request, service)
    alice.let_go()
    alice.finish(job_id)


def test_a_job_cannot_reach_the_home_the_runner_or_anothers_scratch_folder(site, alice, bob):
    bobs = bob.gated(text=TRANSFER)
    (scratch,) = (path for path in site.scratch.iterdir() if path.stat().st_uid == BOB)
    places = [scratch, site.home.path, site.home.store, site.home.path / "token", site.home.runner / "socket"]
    alice.finish(alice.script("\n".join(f"ls -L {path}/ {path}" for path in places) + "\ntrue"))
    assert alice.read("err").count("Permission denied") == 2 * len(places)
    named_as_ours = alice.submit(f"executable = /bin/true\nlog = {site.home.path}/job-logs/1-0")
    assert alice.held(named_as_ours)["HoldReasonCode"] == HoldCode.UNABLE_TO_WRITE_LOG
    bob.let_go()
    bob.finish(bobs)


def test_a_program_that_cannot_start_is_explained(alice):
    alice.write("crlf.sh", "#!/bin/sh\r\n", executable=True).write_bytes(b"#!/bin/sh\r\n")
    job = alice.held(alice.submit("executable = crlf.sh"))
    assert "carriage return" in job["HoldReason"]
    assert job["NumJobStarts"] == 0


def test_a_killed_worker_is_replaced(site, alice):
    alice.finish(alice.script("true"))
    eventually(lambda: not list(site.scratch.iterdir()))
    for worker in site.workers(ALICE):
        worker.kill()
        worker.wait(10)
    alice.finish(alice.script("true"))


def test_a_stopped_worker_costs_only_its_own_user(site, alice, bob):
    site.configure(SETTINGS + "patience = 1")
    site.client.call("Master", ReloadConfiguration())
    try:
        alice.finish(job_id := alice.script("echo hello"))
        eventually(lambda: not list(site.scratch.iterdir()))
        for worker in (stopped := site.workers(ALICE)):
            worker.send_signal(signal.SIGSTOP)
        bob.finish(bob.script("true", "log = log"))
        for _ in stopped:
            with pytest.raises(Fault, match=f"files of uid {ALICE} did not answer in time"):
                alice.call(messages.ReadJobFile(job_id, "out"))
        eventually(lambda: not any(worker.is_running() for worker in stopped))
        assert alice.call(messages.ReadJobFile(job_id, "out")).data == b"hello\n"
    finally:
        site.configure(SETTINGS)
        site.client.call("Master", ReloadConfiguration())


def test_a_stalled_log_holds_up_no_one_else_and_is_caught_up_in_order(site, alice, bob):
    job_id = alice.submit("executable = /bin/true\nlog = log", hold=True)
    eventually(lambda: (alice.folder / "log").exists())
    for worker in (stopped := site.workers(ALICE)):
        worker.send_signal(signal.SIGSTOP)
    try:
        alice.call(messages.RemoveJobs((job_id,)))
        alice.submit("executable = /bin/true\nlog = log", hold=True)
        bob.finish(bob.script("true", "log = log"))
        assert "Job terminated" in bob.read("log")
        assert "aborted" not in alice.read("log")
    finally:
        for worker in stopped:
            worker.send_signal(signal.SIGCONT)
    eventually(lambda: alice.read("log").count("Job submitted") == 2)
    assert alice.read("log").index("aborted") < alice.read("log").rindex("Job submitted")
