import contextlib
import fcntl
import json
import os
import select
import signal
import socket
import sqlite3
import subprocess
import sys
from subprocess import PIPE

import pytest
from click.testing import CliRunner

from gridcontainer.cli import main
from gridcontainer.client import SharedContainer
from gridcontainer.messages.core import StayUp
from tests.container.wire import SERVICES
from tests.pool import eventually, is_alive


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def verb(pool, *arguments, expect=0, env=None):
    """Run a verb in this process, which is much quicker, where it starts no container in the foreground."""
    clean = {
        "GRIDCONTAINER_HOME": str(pool.home.path),
        "GRIDCONTAINER_URL": None,
        "GRIDCONTAINER_TOKEN": None,
    }
    result = CliRunner().invoke(main, arguments, env={**clean, **(env or {})}, catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result


def test_info_here_and_from_another_home(wire, pool):
    url, token = wire.pool.url, wire.pool.token
    names = ["Club", "CounterFactory", "HandleResolver", "Master", "PullPointFactory", "Registry", "Shelf"]
    expected = {
        "url": url,
        "token": token,
        "pid": wire.pool.home.address().pid,
        "services": {name: f"{url}/services/{name}" for name in names},
    }
    assert wire.pool.json("info") == expected
    remote = {"GRIDCONTAINER_URL": url, "GRIDCONTAINER_TOKEN": token}
    lines = verb(pool, "info", env=remote).stdout.splitlines()
    assert dict(map(str.split, lines)).items() >= {"URL": url, **expected["services"]}.items()
    assert "set GRIDCONTAINER_TOKEN" in verb(pool, "info", "--url", url, expect=2).stderr
    assert not pool.home.path.exists()


def test_two_starts_at_once_give_one_container_which_comes_back_on_its_port(own):
    pool = own.pool
    starts = [pool.popen("up", "--detach", "--port", 0) for _ in range(2)]
    outputs = [start.communicate() for start in starts]
    (won, (announcement, _)), (lost, (_, refusal)) = sorted(
        (start.returncode, output) for start, output in zip(starts, outputs, strict=True)
    )
    first = pool.home.address()
    assert (won, lost, announcement) == (0, 1, f"Up at {first.url}\n")
    assert f"already up in {pool.home.path}, at {first.url}; `gridcontainer down` stops it" in refusal
    assert verb(pool, "down").stdout == "Stopped.\n"
    assert not is_alive(first.pid)
    assert verb(pool, "down").stdout == "No container is up.\n"

    def ignore_hangups():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    with pool.popen("up", preexec_fn=ignore_hangups) as foreground:
        try:
            assert foreground.stdout.readline() == f"Up at {first.url}\n"
            foreground.send_signal(signal.SIGHUP)
            for _ in range(2):
                own.call("Master", StayUp())
        finally:
            foreground.send_signal(signal.SIGINT)
    assert (foreground.returncode, pool.home.address()) == (0, None)


def test_the_token_is_not_sent_to_whoever_has_a_stale_address(own, listener):
    pool, port = own.pool, listener.getsockname()[1]
    pool.home.ensure_token()
    stale = {"url": f"http://127.0.0.1:{port}", "pid": os.getpid(), "temporary": False}
    (pool.home.path / "address.json").write_text(json.dumps(stale))
    assert "no container is up" in verb(pool, "info", expect=1).stderr
    assert select.select([listener], [], [], 0)[0] == []
    refusal = verb(pool, "up", "--detach", "--port", str(port), expect=1).stderr
    assert f"cannot listen on 127.0.0.1 port {port}: Address already in use" in refusal


def test_a_bad_config_file_exits_2_with_its_line(own):
    pool = own.pool
    pool.write("bad.toml", "[container]\nport = eighty\n")
    refusal = pool.cli("up", "--config", "bad.toml", expect=2).stderr
    assert refusal == "bad.toml:2: Invalid value, in 'port = eighty'\n"
    pool.configure(SERVICES + "[contianer]\n")
    assert verb(pool, "up", "--detach", expect=2).stderr == (
        f"{pool.home.path}/config.toml:5: no deployed service reads [contianer]; did you mean container?\n"
    )
    assert pool.home.address() is None


@pytest.mark.parametrize(
    ("service", "cause"),
    [
        ("Missing", "the service Missing cannot be loaded (ModuleNotFoundError"),
        ("Unfinished", "Unfinished does not implement the operation increment"),
    ],
)
def test_a_service_that_cannot_be_deployed_is_named(own, service, cause):
    own.pool.configure(f'[container]\nservices = ["{service}"]')
    assert cause in own.pool.cli("up", expect=1).stderr


def test_a_temporary_container_stops_with_its_last_user_and_a_newer_store_is_refused(own):
    pool = own.pool
    with SharedContainer(pool.home):
        address = pool.home.address()
        with SharedContainer(pool.home):
            assert pool.home.address() == address
        assert own.exists("Registry")
    assert (address.temporary, is_alive(address.pid)) == (True, False)

    with contextlib.closing(sqlite3.connect(pool.home.store, isolation_level=None)) as store:
        store.execute("UPDATE formats SET version = 99 WHERE part = 'registry'")
    before = pool.home.store.read_bytes()
    assert "written by a newer gridcontainer" in verb(pool, "up", "--detach", expect=1).stderr
    assert pool.home.store.read_bytes() == before


def test_a_temporary_container_outlives_an_interrupted_launcher_and_up_makes_it_stay(own):
    pool, home = own.pool, own.pool.home
    order = {"home": str(home.path), "config": str(home.default_config()), "overrides": {}, "temporary": True}
    with home.users_lock() as user, home.log.open("a") as log:
        fcntl.flock(user, fcntl.LOCK_SH)
        command = [sys.executable, "-m", "gridcontainer.server"]
        process = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=log, env=pool.environment)
        process.stdout.close()
        with process.stdin:
            process.stdin.write(json.dumps(order).encode())
        assert eventually(home.address).temporary
        assert verb(pool, "up", "--detach").stdout == f"Already up at {pool.url}\n"
    assert own.exists("Registry")
    assert (home.address().pid, home.address().temporary) == (process.pid, False)
    process.terminate()
    assert process.wait() == 0
