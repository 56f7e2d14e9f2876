"""The executor, on real workers. Its tasks are local functions, which travel by value."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import BrokenExecutor

import pytest

from gridcondor import PoolExecutor, WorkerLost
from gridcondor.messages.scheduler import RemoveJobs, VacateJobs
from tests.pool import ROOT, eventually


@pytest.fixture
def executor(condor, monkeypatch):
    monkeypatch.chdir(condor.folder)
    made = []

    def make(*arguments, **options):
        made.append(PoolExecutor(*arguments, **{"home": condor.pool.home.path, **options}))
        return made[-1]

    yield make
    for one in made:
        one.terminate_workers()


def gate(folder):
    def wait(name):
        with open(folder / f"{name}.starts", "a") as file:
            print(os.getpid(), file=file)
        while not (folder / f"{name}.go").exists():
            time.sleep(0.02)
        return name

    return wait


def test_it_is_an_executor(executor, condor, capsys, monkeypatch):
    condor.write("own/colorsys.py", "WHOSE = 'ours'")
    monkeypatch.syspath_prepend(condor.folder / "own")

    class Fatal:
        def __reduce__(self):
            return sys.exit, (5,)

    def fail(text):
        print(text)
        raise KeyError(text)

    with executor(1, initializer=os.chdir, initargs=("/usr",)) as pool:
        assert list(pool.map(pow, range(7), [2] * 9, chunksize=3)) == [n * n for n in range(7)]
        assert pool.submit(os.getcwd).result() == "/usr"
        assert len({pool.submit(os.getpid).result() for _ in range(3)} - {os.getpid()}) == 1
        assert pool.submit(lambda: __import__("colorsys").WHOSE).result() == "ours"
        assert pool.submit(lambda: Fatal()).exception(30).code == 5
        large = os.urandom(3 * 2**20)
        assert pool.submit(lambda data: data[::-1], large).result() == large[::-1]
        error = pool.submit(fail, "printed").exception()
        assert (type(error), "in fail" in str(error.__cause__)) == (KeyError, True)
        assert "printed\n" in capsys.readouterr().out
        assert "pickle" in str(pool.submit(id, (n for n in "")).exception())
        assert "pickle" in str(pool.submit(lambda: (n for n in "")).exception())
        assert isinstance(pool.submit(sys.exit, 3).exception(), SystemExit)
        first, second = (pool.submit(gate(condor.folder), name) for name in "ab")
        eventually(first.running)
        assert (first.cancel(), second.cancel()) == (False, True)
        condor.let_go("a")
        results = pool.map(gate(condor.folder), "acd")
        assert next(results) == "a"
        results.close()
        condor.let_go("c")
        (worker,) = pool.workers
    assert (first.result(), condor.starts("d")) == ("a", [])
    assert condor.finish(condor.finish(worker)["MasterJobId"])
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(int)


def test_it_grows_and_shrinks_and_redoes_what_was_evicted(executor, condor):
    pool = executor(3, min_workers=1, idle_timeout=0.2, retries=0)
    futures = [pool.submit(gate(condor.folder), name) for name in "abcd"]
    eventually(lambda: all(map(condor.starts, "abc")))
    assert (len(pool.workers), condor.starts("d")) == (3, [])
    condor.call(VacateJobs(pool.workers[:1]))
    condor.call(RemoveJobs(pool.workers[-1:]))
    eventually(lambda: sum(len(condor.starts(name)) for name in "abcd") == 5)
    for name in "abcd":
        condor.let_go(name)
    assert [one.result() for one in futures] == list("abcd")
    eventually(lambda: len(condor.queue(constraint="MasterJobId =!= undefined")) == len(pool.workers) == 1)


def test_a_task_that_kills_its_workers_is_given_up(executor):
    pool = executor(1, retries=1)
    with pytest.raises(WorkerLost, match=r"each of 2 tries.*killed by signal 9"):
        pool.submit(lambda: os.kill(os.getpid(), 9)).result()
    assert pool.submit(int, "4").result() == 4


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"initializer": lambda: 1 / 0}, "initializer failed(?s:.*)ZeroDivisionError"),
        ({"python": "/no/python"}, "cannot start: .* has no cpython 3.* at /no/python"),
        ({"worker_class": "gpu"}, "no ad named 'gpu'"),
        pytest.param(
            {"submit": "request_cpus = 9"}, "never match .*RequestCpus rejects 1 of 1", marks=pytest.mark.slow
        ),
    ],
)
def test_workers_that_cannot_start_break_it(executor, condor, options, reason):
    pool = executor(1, **options)
    with pytest.raises(BrokenExecutor, match=reason):
        pool.submit(int).result()
    with pytest.raises(BrokenExecutor):
        pool.submit(int)
    eventually(lambda: not condor.queue())


def test_a_remote_users_workers_are_theirs_and_get_their_files(executor, condor):
    condor.write("helper.py", "ANSWER = 42")
    token, files = condor.pool.user("carol@here"), "transfer_input_files = helper.py\nrequest_cpus = 2"
    pool = executor(1, home=None, url=condor.pool.url, token=token, submit=files)
    assert pool.submit(lambda: __import__("helper").ANSWER).result() == 42
    slot = eventually(lambda: condor.slots().get("slot1_1"))
    assert (slot["RemoteUser"], slot["Cpus"]) == ("carol@here", 2)
    running = pool.submit(time.sleep, 100)
    condor.call(RemoveJobs((condor.job(*pool.workers)["MasterJobId"],)))
    assert "has ended" in str(running.exception())
    eventually(lambda: not condor.queue())


@pytest.mark.slow
def test_the_workers_of_a_script_that_was_killed_leave(condor):
    script = """if True:
        import os, gridcondor
        gridcondor.PoolExecutor(1, submit="+JobLeaseDuration = 2").submit(int).result()
        os._exit(0)"""
    subprocess.run([sys.executable, "-c", script], env=condor.pool.environment, cwd=condor.folder, check=True)
    eventually(lambda: not condor.queue())
    reasons = " ".join(job["RemoveReason"] for job in condor.history(limit=2))
    assert "its master" in reasons
    assert "not been heard from" in reasons


@pytest.mark.slow
def test_tasks_outlive_the_container(fresh, monkeypatch):
    monkeypatch.chdir(fresh.folder)
    fresh.pool.configure("[startd]\ncpus = 2")
    with PoolExecutor(home=fresh.pool.home.path) as pool:
        futures = [pool.submit(gate(fresh.folder), name) for name in "abc"]
        eventually(lambda: all(map(fresh.starts, "ab")))
        fresh.pool.kill()
        for name in "abc":
            fresh.let_go(name)
        assert [one.result() for one in futures] == list("abc")  # It has started the container again.
    assert [len(fresh.starts(name)) for name in "abc"] == [1, 1, 1]
    assert fresh.pool.home.address() is None


@pytest.mark.slow
def test_the_search_as_a_script_and_as_a_job(condor):
    pool, folder = condor.pool, condor.folder
    shutil.copytree(ROOT / "examples/master-worker", folder, dirs_exist_ok=True)
    path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    with pool.popen("run", "search.sub", env=path, cwd=folder) as job:
        script = subprocess.run(
            [sys.executable, "search.py"], env=pool.environment, cwd=folder, capture_output=True, text=True
        )
        job.communicate(timeout=60)
    assert (script.returncode, script.stderr, job.returncode) == (0, "", 0)
    for told in script.stdout, condor.read("search.out"):
        assert told.splitlines()[-1].startswith("of 25 throws, the best is at ")
    killed = condor.history(constraint=f'ExitCode == 137 && Iwd == "{folder}"')
    assert len({job["MasterJobId"] for job in killed}) == 2
