"""Starting and stopping a container that gives up root, and what it must not be able to change."""

import functools
import os
import pwd
import subprocess

import pytest

from gridcondor.messages import scheduler as messages
from gridcondor.messages.execution import StartJob
from gridcontainer.client import Client
from gridcontainer.home import Home
from gridcontainer.security import account_name
from gridcontainer.server._catalogue import Catalogue
from gridcontainer.server._sources import Sources
from gridcontainer.settings import Settings, SettingsError
from gridcontainer.soap import NotAuthorized
from tests.accounts.support import ALICE, BOB, CONTAINER, SETTINGS
from tests.pool import eventually, is_alive
from tests.services.support import Condor, creation


def test_a_job_outlives_a_restart_and_a_dead_runner_stops_the_container(new_site):
    assert "as root" not in new_site.cli("up", "--detach").stderr
    alice = new_site.person("alice", ALICE)
    job_id = alice.gated(text="should_transfer_files = YES\nlog = log")
    new_site.cli("down", "--keep-jobs")
    (scratch,) = new_site.scratch.iterdir()
    (litter := scratch.with_name(f"{scratch.name}-left-behind")).mkdir(0o700)
    os.chown(litter, BOB, BOB)
    new_site.up()
    eventually(lambda: not litter.exists())
    alice.let_go()
    assert alice.finish(job_id)["NumJobStarts"] == 1
    assert alice.read("gate.result") == "done\n"

    job_id, container = alice.gated("second"), new_site.home.address().pid
    new_site.runner().kill()
    eventually(lambda: not is_alive(container))
    assert "only root can start another" in new_site.home.log.read_text()
    new_site.up()
    alice.until_started(job_id, "second", times=2)
    assert not is_alive(alice.starts("second")[0])

    runner = new_site.runner()
    processes = [runner, *runner.children()]
    new_site.cli("down")
    eventually(lambda: not any(is_alive(process.pid) for process in processes))

    new_site.configure("")
    assert "accounts.container is needed" in new_site.cli("up", expect=1).stderr


def test_a_container_without_root_serves_tls_and_takes_up_a_new_host_key(new_site):
    new_site.cli("cert", "ca")
    new_site.cli("cert", "host")
    assert new_site.up().url.startswith("https:")
    new_site.cli("cert", "host")
    assert as_container(new_site, "cat host.pem certificates/*")
    assert not as_container(new_site, "cat ca/cakey.pem")
    new_site.cli("info")


def as_container(site, command):
    options = {"user": CONTAINER, "group": CONTAINER, "extra_groups": [], "capture_output": True}
    return subprocess.run(command, shell=True, cwd=site.home.path, **options).returncode == 0


def test_the_containers_account_cannot_change_what_root_reads(site):
    can = functools.partial(as_container, site)
    assert can("cat config.toml token && touch mine && rm mine")
    for name in (
        "config.toml",
        "token",
        "container.log",
        "container.lock",
        "runner/limits",
        "runner/journal",
    ):
        assert not can(f": >> {name}"), name
    for name in ("config.toml", "token", "container.log", "users.lock", "runner", "runner/limits"):
        assert not can(f"mv {name} {name}.old"), name
    assert not can("cat runner/journal")
    assert not can("chmod 777 .")
    assert can(f"ln -s {site.folder} certificates")
    assert "must be a folder of root's own" in site.cli("cert", "ca", expect=1).stderr


def test_root_refuses_to_start_from_what_others_could_have_changed(new_site):
    def refusal(*arguments, **options):
        return new_site.cli("up", *arguments, expect=1, **options).stderr

    os.chown(theirs := new_site.write("theirs/config.toml", SETTINGS).parent, CONTAINER, CONTAINER)
    assert f"others can change {theirs}" in refusal("--config", theirs / "config.toml")
    path = {"PYTHONPATH": f"{new_site.environment['PYTHONPATH']}:{theirs}"}
    assert f"Python and its packages, and others can change {theirs}" in refusal(env=path)
    new_site.configure(f'[accounts]\ncontainer = "{CONTAINER}:{pwd.getpwnam("daemon").pw_gid}"')
    assert "and daemon is in this one" in new_site.cli("up", expect=2).stderr
    new_site.home.store.touch()
    assert "has been a single-user container's home" in refusal()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('container = "root"', "must not be root"),
        ('container = "no such account"', "not an account of this machine"),
        ('container = "900:900"\nusers.alice = "alice"', "not of the form user@domain"),
        ('domain = "example.org"', "has no effect unless accounts.container is set"),
        ('shared = "someone-else"', "jobs can run only as"),
    ],
)
def test_bad_settings_are_refused_with_their_line(tmp_path, settings, cause):
    (file := tmp_path / "config.toml").write_text(text := f"[accounts]\n{settings}")
    with pytest.raises(SettingsError, match=f"config.toml:{len(text.splitlines())}: .*{cause}"):
        Catalogue.read(Home(tmp_path), Settings(file), Sources())


def test_a_single_user_container_runs_anothers_job_only_when_told_to_share(pool):
    guest = Client(url=pool.up().url, token=pool.user("alice@example.org", "write"))
    request = messages.Submit(submit_text="executable = /bin/true\nqueue")
    with pytest.raises(NotAuthorized, match=r"alice@example.org cannot run .* accounts.shared"):
        guest.call("Scheduler", request)
    (job,) = Condor(pool).ads_of("executable = /bin/true")
    job["User"] = "alice@example.org"
    with pytest.raises(NotAuthorized, match=r"alice@example\.org cannot run"):
        pool.client.call("Startd", creation(StartJob(job)))

    pool.configure(f'[accounts]\nshared = "{account_name()}"')
    pool.cli("master", "reload")
    Condor(pool).finish(*guest.call("Scheduler", request).job_ids)
    guest.close()
