"""`eval`, dry runs and bad input, none of which may start a container."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from gridcondor.client.pool import Pool
from gridcontainer.messages.ogsi import TargetInvalid


def test_eval_prints_literals(pool):
    pool.write("my.ad", 'Memory = 2048\nName = "a"\n')
    expressions = ["MY.Memory * TARGET.Cpus", "Name", "-1 < 0", "Missing", "1 / 0", '"\\033[2J"']
    result = pool.cli("eval", *expressions, "--my", "my.ad", "--target", "-", input="[Cpus = 2]")
    assert result.stdout.splitlines()[:5] == ["4096", '"a"', "true", "undefined", "error"]
    assert "\x1b" not in result.stdout


def test_a_dry_run_prints_ads_and_needs_no_files(pool):
    text = """
        executable = missing.sh
        arguments = $(greeting) $(Process)
        request_memory = 1GB
        ouptut = x
        queue 2
    """
    arguments = ("greeting=hi", "--set", "request_memory=2GB", "--hold", "--dry-run", "--json")
    result = pool.cli("submit", "-", *arguments, input=text)
    ads = json.loads(result.stdout)
    assert [(ad["Args"], ad["RequestMemory"], ad["JobStatus"]) for ad in ads] == [
        ("hi 0", 2048, 5),
        ("hi 1", 2048, 5),
    ]
    assert ads[0]["Requirements"].startswith("/Expr(")
    assert result.stderr.startswith("<stdin>:5: ")
    assert "output" in result.stderr
    assert not pool.home.path.exists()


@pytest.mark.parametrize(("name", "warns"), [("embedded", True), ("htcondor", False)])
def test_a_dry_run_warns_only_of_the_limits_of_the_homes_engine(pool, name, warns):
    pool.configure(f'[container]\nengine = "{name}"')
    result = pool.cli("submit", "-", "--dry-run", input="executable = a\nlog_xml = true\nqueue")
    assert ("has no effect" in result.stderr) == warns


@pytest.mark.parametrize(
    ("arguments", "text", "status", "message"),
    [
        (
            "run job.sub",
            'executable = /bin/date\narguments = --until "2031-02-03 04:05"\nqueue',
            2,
            "job.sub:2: ",
        ),
        ("submit job.sub", "# A workflow\nRETRY A 1\n", 2, "job.sub:2: there is no node A"),
        ("run absent.sub", "", 2, "absent.sub: No such file"),
        ("submit job.sub oops", "", 2, "'oops' is not NAME=VALUE"),
        ("submit job.sub", "executable = /bin/true\nqueue", 1, "no container is up"),
        ("eval 1+", "", 2, "<expression 1>:1: "),
        ("q --constraint 1+", "", 2, "--constraint"),
        ("wait 1.x", "", 2, "'1.x' is not a job id"),
        ("rm", "", 2, "name the jobs"),
    ],
)
def test_bad_input_is_named(pool, arguments, text, status, message):
    pool.write("job.sub", text)
    result = pool.cli(*arguments.split(), expect=status)
    assert message in result.stderr
    assert result.stdout == ""
    assert not pool.home.store.exists()


def test_loading_the_verbs_loads_nothing_heavy():
    script = """if True:
        import sys
        from gridcontainer import plugins
        for verb in plugins.installed("verbs").values():
            verb.load()
        print(*sys.modules)
    """
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    heavy = {"aiohttp", "asyncio", "rich", "sqlite3", "gridcontainer.hosting", "gridcondor.scheduler"}
    assert heavy.isdisjoint(loaded.split())


def test_a_container_from_before_the_engine_setting_counts_as_embedded():
    def service_data(service, name):
        raise TargetInvalid(f"{service} has no service data {name}")

    assert Pool(SimpleNamespace(service_data=service_data)).is_embedded
