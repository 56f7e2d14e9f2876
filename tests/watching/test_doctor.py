import contextlib
import os
import socket
import sqlite3
import time
from types import SimpleNamespace

import pytest

from gridcontainer.client import Client
from gridcontainer.doctor import Patient, Status, _clock, _disk, check_room
from gridcontainer.doctor._certificates import check_certificates
from gridcontainer.home import Home
from gridcontainer.messages.core import StopService
from tests.pki import HOUR, Grid, forged
from tests.pool import Pool
from tests.watching.support import findings, found

slow = pytest.mark.slow


def files_in(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_mode) for path in folder.rglob("*")}


def troubles(report, status=Status.FAILURE):
    return " ".join(one.text for one in report if one.status is status)


@pytest.fixture
def certificates(tmp_path, monkeypatch):
    (grid := Grid(tmp_path)).authority.publish(grid.folder)
    monkeypatch.setenv("X509_CERT_DIR", str(grid.folder))
    monkeypatch.setenv("X509_USER_PROXY", str(grid.file(grid.proxy(grid.user("Alice"), 2 * HOUR))))

    def check(host, **values):
        values = {"tls.certificate": str(grid.file(host) if hasattr(host, "chain") else host), **values}
        return list(check_certificates(Patient(Home(tmp_path / "home"), values=values)))

    return grid, check


def test_certificates(certificates, monkeypatch):
    grid, check = certificates
    report = check(host := grid.host())
    assert not troubles(report)
    assert "good for 24 hours" in troubles(report, Status.WARNING)
    assert "Your proxy" in troubles(report, Status.OK)
    assert "expired at" in troubles(check(grid.host(lifetime=-60)))
    assert "only for localhost" in troubles(check(host, **{"container.host": "0.0.0.0"}))
    elsewhere = check(host, **{"container.public_url": "https://a.example.org"})
    assert "names a.example.org" in troubles(elsewhere, Status.WARNING)
    assert "is the clock slow?" in troubles(check(forged(host, "/CN=early", start=600)))
    (file := grid.file(host)).chmod(0o644)
    assert "open to other accounts" in troubles(check(file))
    stranger = Grid(grid.root, "Other").host()
    assert "not trusted here" in troubles(check(stranger), Status.WARNING)
    grid.revoke(host)
    assert "was revoked" in troubles(check(host))
    next(grid.folder.glob("*.r0")).write_text("torn")
    assert "The CRL of /O=Test/CN=CA" in troubles(check(grid.host()))
    monkeypatch.setenv("X509_USER_PROXY", str(grid.file(grid.proxy(grid.user("Alice"), -60))))
    assert "Your proxy" in troubles(check(host), Status.WARNING)


@pytest.mark.parametrize(
    ("ahead", "status", "words"),
    [
        (0, Status.OK, "agrees"),
        (-60, Status.WARNING, "ahead of"),
        (3600, Status.FAILURE, "60 minutes behind"),
    ],
)
def test_another_containers_clock(ahead, status, words):
    other = SimpleNamespace(answered=True, clock=lambda: int(time.time() + ahead))
    assert words in troubles(_clock.check_clock(other, Patient(None)), status)


def test_disks_that_are_full_slow_or_on_a_network(tmp_path, monkeypatch):
    full = SimpleNamespace(f_bavail=10, f_frsize=4096, f_blocks=10**6, f_files=1000, f_favail=3)
    mounts = [
        SimpleNamespace(mountpoint=at, fstype=kind) for at, kind in (("/", "ext4"), (str(tmp_path), "nfs4"))
    ]
    monkeypatch.setattr(os, "statvfs", lambda path: full)
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    monkeypatch.setattr(_disk, "_sync_seconds", lambda folder: 0.2)
    assert [one.status for one in check_room(tmp_path, "")] == [Status.FAILURE] * 2
    report = list(_disk.check_disk(Patient(Home(tmp_path / "home"))))
    assert "is on nfs4" in troubles(report)
    assert "200.0 ms" in troubles(report, Status.WARNING)


@slow
def test_a_home_from_before_its_first_start_to_its_ruin(pool):
    found(findings(pool), "ok", "container", "None is up")
    assert not pool.home.path.exists()

    pool.up("--slots", 1)
    pool.client.call("Master", StopService("Negotiator"))
    report = findings(pool)
    assert "master start Negotiator" in found(report, "warning", "container", "Negotiator is stopped")
    found(report, "ok", "engine", "The runner is up")
    found(report, "ok", "engine", "1 slot")
    reader = {"GRIDCONTAINER_TOKEN": pool.user("a@example.org", "read")}
    found(findings(pool, "--url", pool.url, env=reader), "ok", "clock", "agrees")
    assert abs(Client(url=pool.url).clock() - time.time()) < 5
    pool.configure("[startd]\ncpu = 1")
    found(findings(pool, expect=1), "failure", "configuration", "config.toml:2")
    pool.cli("down")

    with contextlib.closing(sqlite3.connect(pool.home.store)) as store, store:
        store.execute("UPDATE events SET time = time + 3 * 86400")
        store.execute("UPDATE formats SET version = 99 WHERE part = 'events'")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        pool.configure(f"[container]\nport = {taken.getsockname()[1]}")
        pool.home.path.chmod(0o755)
        before = files_in(pool.home.path)
        report = findings(pool, expect=1)
    assert files_in(pool.home.path) == before
    found(report, "failure", "configuration", "cannot listen")
    assert "set-ntp" in found(report, "failure", "clock", "3 days later")
    assert "chmod 700" in found(report, "failure", "disk", "open to other accounts")
    found(report, "failure", "store", "A newer release")

    pool.home.store.write_bytes(b"ruined" * 1000)
    pool.configure("[container")
    text = pool.cli("doctor", expect=1).stdout
    assert "FAIL  configuration  `up` would be refused" in text
    assert "To mend: This home knows of no backup; `gridcontainer restore FILE`" in text


@slow
def test_a_member_asks_its_manager(pool, tmp_path):
    (tmp_path / "member").mkdir()
    with contextlib.closing(Pool(tmp_path / "member")) as member:
        pool.cli("cert", "ca")
        pool.cli("cert", "host", "127.0.0.1")
        secret = pool.up().cli("invite", "127.0.0.2").stdout
        member.cli("join", "-", "--shared-account", "--host", "127.0.0.2", "--slots", 1, input=secret)
        report = findings(member)
        found(report, "ok", "clock", "that of the pool's manager")
        found(report, "ok", "certificates", "is for 127.0.0.2")
        member.cli("down")
        pool.cli("down")
        report = findings(member, expect=1)
        found(report, "ok", "configuration", "")
        found(report, "failure", "clock", "manager cannot be asked")


@slow
def test_slurm(pool, slurm):
    report = findings(pool, "--engine", "slurm", env=slurm.environment)
    found(report, "ok", "engine", "1 of its nodes")
    for name in ("sbatch", "scancel", "squeue"):
        pool.write(f"bin/{name}", "#!/bin/sh\necho Unable to contact slurm controller >&2; exit 1", True)
    pool.configure(f'[grid.managers.slurm.environment]\nPATH = "{pool.folder}/bin"')
    found(findings(pool, "--engine", "slurm", expect=1), "failure", "engine", "Unable to contact")


@slow
def test_htcondor(htcondor_pool, pool):
    report = findings(htcondor_pool)
    for words in ("schedd answers", "collector answers", "event log", "The queue has"):
        found(report, "ok", "engine", words)
    pool.configure(
        htcondor_pool.home.config.read_text().replace("[htcondor]", '[htcondor]\nschedd = "absent"')
    )
    assert "htcondor.schedd" in found(findings(pool, expect=1), "failure", "engine", "schedd does not answer")


@slow
def test_root_imports_no_service_of_a_container_that_gives_up_root(new_site):
    script = new_site.write("own.py", f"open('{new_site.scratch}/imported', 'w')")
    report = findings(new_site, "--service", f"{script}:Own")
    assert not (new_site.scratch / "imported").exists()
    found(report, "ok", "configuration", "is valid")
    report = findings(new_site.up("--slots", 1))
    found(report, "ok", "disk", "multi-user home")
    found(report, "ok", "engine", "The runner is up")
    assert "as root" not in str(report)
