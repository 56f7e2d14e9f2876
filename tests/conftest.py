import compileall
import contextlib
import os
import signal

import pytest

from gridcontainer.security import account_name
from tests.consumer import Consumer
from tests.container.wire import schema
from tests.grid.slurm import Slurm
from tests.htcondor.front import Front
from tests.htcondor.site import Site
from tests.pool import ROOT, Pool

# These kill and start many processes, or need other programs. They run when named, or with --slow.
SLOW = (
    "tests/accounts/",
    "tests/api/test_examples.py",
    "tests/browser/",
    "tests/checkpoints/test_first_use.py",
    "tests/cli/test_files.py",
    "tests/cli/test_without_container.py",
    "tests/container/api/test_notifications.py",
    "tests/container/api/test_proxy.py",
    "tests/container/cli/test_browse.py",
    "tests/container/cli/test_lifecycle.py",
    "tests/container/core/test_master.py",
    "tests/container/server/test_recovery.py",
    "tests/container/server/test_reload.py",
    "tests/container/tls/",
    "tests/contract/test_command.py",
    "tests/contract/test_parity.py",
    "tests/contract/test_restart.py",
    "tests/dag/test_command.py",
    "tests/faults/",
    "tests/htcondor/",
    "tests/interop/",
    "tests/parallel/test_jobs.py",
    "tests/policy/test_job_policy.py",
    "tests/security/test_delegation.py",
    "tests/security/test_every_operation.py",
    "tests/security/test_joining.py",
    "tests/security/test_signatures.py",
    "tests/services/test_master.py",
    "tests/services/test_matchmaking.py",
    "tests/services/test_recovery.py",
)
LONGEST = ("tests/interop/", "tests/network/")  # First, so that no process is left with them at the end.


def pytest_addoption(parser):
    parser.addoption(
        "--slow", action="store_true", help="run the tests that are otherwise left out, and no others"
    )


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """Most tests wait for other processes for much of their time."""
    return min(len(os.sched_getaffinity(0)) + 1, 12) if hasattr(os, "sched_getaffinity") else None


def is_slow(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    marked = item.get_closest_marker("slow") is not None
    return marked or item.nodeid.startswith(SLOW) or parameters.get("engine") == "htcondor"


def pytest_collection_modifyitems(config, items):
    if config.args_source is not pytest.Config.ArgsSource.ARGS:
        wanted = {item: is_slow(item) == config.getoption("slow") for item in items}
        config.hook.pytest_deselected(items=[item for item in items if not wanted[item]])
        items[:] = sorted(filter(wanted.get, items), key=lambda item: not item.nodeid.startswith(LONGEST))


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: run only with --slow, or when named")
    # The tests start hundreds of processes, and with PYTHONDONTWRITEBYTECODE each would compile the source.
    if not hasattr(config, "workerinput"):
        for package in "gridcontainer", "gridinput", "services":
            compileall.compile_dir(ROOT / package, quiet=2)
    # In the background or under nohup these are ignored, and the programs under test would inherit that.
    for number in signal.SIGINT, signal.SIGHUP, signal.SIGQUIT:
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *arguments: None)


@pytest.fixture
def pool(tmp_path):
    """A fresh home with no container up yet."""
    pool = Pool(tmp_path)
    yield pool
    pool.close()


@pytest.fixture(scope="module")
def shared_pool(tmp_path_factory):
    """A container with four CPUs, up for a whole module."""
    pool = Pool(tmp_path_factory.mktemp("pool"))
    yield pool.up("--slots", 4)
    pool.close()


@pytest.fixture(scope="session")
def htcondor_site():
    """A real pool, which other tests use before and after: leave its daemons up and its queue empty."""
    with Site() as site:
        yield site


@pytest.fixture(scope="session")
def slurm():
    """A real node, which other tests use before and after. A pool needs its `environment`."""
    with Slurm() as node:
        yield node


@pytest.fixture(scope="session")
def htcondor_pool(htcondor_site):
    """A container that is up in front of it."""
    pool = Front(htcondor_site)
    try:
        yield pool.up()
    finally:
        pool.close()


@pytest.fixture(scope="session")
def embedded_pool(tmp_path_factory):
    """The embedded engine's counterpart of `htcondor_pool`, which also takes other users' jobs."""
    pool = Pool(tmp_path_factory.mktemp("embedded"))
    pool.configure(f'[accounts]\nshared = "{account_name()}"\n[grid.managers]\nfork = true')
    yield pool.up("--slots", 8)
    pool.close()


@pytest.fixture(params=["embedded", "htcondor"])
def engine(request):
    """A test that asks for this runs on each engine. On HTCondor it is one of the slow tests."""
    return request.param


@pytest.fixture
def engine_pool(engine, request):
    """A container that is up on the engine, with eight CPUs. Other tests share it."""
    return request.getfixturevalue(f"{engine}_pool")


@pytest.fixture
def own_pool(engine, pool):
    """Makes a pool on the engine for this test alone, with so many CPUs. Its container is not yet up."""
    with contextlib.ExitStack() as stack:

        def make(cpus):
            if engine == "embedded":
                pool.configure(f"[startd]\ncpus = {cpus}")
                return pool
            return stack.enter_context(contextlib.closing(Front(stack.enter_context(Site(slots=cpus)))))

        yield make


@pytest.fixture
def consumers():
    """Makes notification consumers. All that they were sent is checked against the served schemas."""
    made = []

    def make():
        made.append(Consumer(schema().assertValid))
        return made[-1]

    yield make
    for consumer in made:
        consumer.close()


@pytest.fixture
def consumer(consumers):
    return consumers()
