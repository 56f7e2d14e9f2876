"""Private schedulers and collectors."""

import contextlib
import sqlite3

import pytest

import gridcontainer
from gridcondor import PoolClient
from gridcondor.classad import ClassAd
from gridcondor.messages.common import Ad
from gridcondor.messages.matchmaking import Advertise, QueryAds
from gridcondor.messages.scheduler import QueryJobs
from gridcontainer.messages import ogsi
from gridcontainer.security import account_name
from gridcontainer.soap import NotAuthorized
from tests.community.support import as_user, client_with
from tests.pool import eventually, is_alive
from tests.services.support import GATED

pytestmark = pytest.mark.slow

SHARED = f'[accounts]\nshared = "{account_name()}"\n'
COPY = "executable = /bin/cp\ntransfer_executable = false\narguments = in out\ntransfer_input_files = in\n"


def traces(pool, name):
    mark = name.partition("/")[2]
    with contextlib.closing(sqlite3.connect(pool.home.store)) as store:
        rows = store.execute(
            "SELECT name FROM sqlite_master UNION SELECT part FROM formats"
            " UNION SELECT holder FROM spool_references"
        ).fetchall()
    return [one for one in (*(text for (text,) in rows), *map(str, pool.home.path.rglob("*"))) if mark in one]


def test_a_private_scheduler_is_durable_and_its_creators_alone(pool):
    pool.configure(SHARED + "[container]\nforce_soap = true")
    pool.up("--slots", 2)
    alice, bob = as_user(pool, "alice@example.org"), as_user(pool, "bob@example.org")
    admin = as_user(pool, "admin@example.org", "administrator")
    name = pool.cli("private", "scheduler", env=alice).stdout.strip()
    (pool.folder / "in").write_bytes(content := bytes(range(256)) * 8000)
    pool.write("copy.sub", COPY + "log = copy.log\nqueue")
    pool.cli("submit", "copy.sub", "--hold", "--scheduler", name, env=alice)
    assert pool.json("q") == []
    for stranger in bob, admin:
        with client_with(stranger) as client, pytest.raises(NotAuthorized):
            client.call(name, QueryJobs())
    with client_with(bob) as client, pytest.raises(NotAuthorized):
        client.call(name, ogsi.Destroy())

    pool.kill()
    pool.up("--slots", 2)
    alice |= {"GRIDCONTAINER_URL": pool.url, "GRIDCONTAINER_SCHEDULER": name}
    pool.cli("release", "1", env=alice)
    pool.cli("wait", "1", env=alice)
    pool.cli("fetch", "1", env=alice)
    assert (pool.folder / "out").read_bytes() == content
    assert pool.json("history") == []
    with PoolClient(url=pool.url, token=alice["GRIDCONTAINER_TOKEN"], scheduler=name) as own:
        assert [job["User"] for job in own.history()] == ["alice@example.org"]

    assert traces(pool, name)
    pool.cli("call", name, "destroy", env=admin | {"GRIDCONTAINER_URL": pool.url})
    assert traces(pool, name) == []


def test_its_end_removes_its_jobs_and_its_subscribers_hear_of_them(pool):
    pool.up("--slots", 1)
    name = pool.cli("private", "scheduler", "--hours", 1).stdout.strip()
    pool.write("gated.sh", GATED, executable=True)
    pool.write(
        "job.sub", f"executable = gated.sh\narguments = {pool.folder}/gate\n+Mark = $(Process)\nqueue 2"
    )
    pool.cli("submit", "job.sub", "--scheduler", name)
    starts = pool.folder / "gate.starts"
    pid = int(eventually(lambda: starts.exists() and starts.read_text()))
    with gridcontainer.connect(name, home=pool.home.path) as scheduler:
        news = scheduler.subscribe("condor:Job/Aborted", attributes=["Mark"])
        scheduler.SetTerminationTime(RequestedLifetimeDuration="PT0.1S")
        eventually(lambda: not traces(pool, name))
        assert not is_alive(pid)
        pool.kill()
        pool.up()
        assert sorted(one.value["jobId"] for one in news) == ["1.0", "1.1"]
    assert "has ended" in pool.cli("q", "--scheduler", name, expect=1).stderr
    pool.write("true.sub", "executable = /bin/true\nqueue")
    pool.cli("run", "true.sub")


def test_a_private_collector_keeps_its_creators_ads_apart(pool):
    pool.up("--slots", 1)
    alice, bob = as_user(pool, "alice@example.org"), as_user(pool, "bob@example.org")
    name = pool.cli("private", "collector", env=alice).stdout.strip()
    slot = Advertise((Ad(text=ClassAd({"MyType": "Machine", "Name": "slot1@mine"})),))
    with client_with(alice) as own, client_with(bob) as other:
        own.call(name, slot)
        for request in slot, QueryAds():
            with pytest.raises(NotAuthorized):
                other.call(name, request)
        (entry,) = own.service_data(name, ogsi.OGSI["entry"])
        with pytest.raises(NotAuthorized):
            other.service_data(
                entry.decode(ogsi.Entry).service_group_entry_locator.handles[0], ogsi.OGSI["content"]
            )
    assert "slot1@mine" in pool.cli("status", "--collector", name, env=alice).stdout
    assert "mine" not in pool.cli("status").stdout

    pool.kill()
    pool.up()
    alice["GRIDCONTAINER_URL"] = pool.url
    assert "mine" not in pool.cli("status", "--collector", name, env=alice).stdout
    pool.cli("call", name, "destroy", env=alice)
    assert "has ended" in pool.cli("status", "--collector", name, env=alice, expect=1).stderr
