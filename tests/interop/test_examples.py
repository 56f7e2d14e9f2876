"""Each example generates its stubs from the live WSDL, and sees its container killed and restarted.

The container then changes its engine, and the same program does it all again.
"""

import shutil
import subprocess
import sys

import pytest

from tests.cli.support import RUNNING, Case, cluster_in, read_until
from tests.htcondor.site import Site
from tests.interop import tools
from tests.outside import need_program
from tests.pool import eventually

COMMANDS = {
    "zeep": [sys.executable, "client.py"],
    "jaxws": ["./run.sh"],
    "axis": ["./run.sh"],
    "gsoap": ["./run.sh"],
    "php": ["php", "client.php"],
    "node": ["node", "client.mjs"],
}
# What run.sh has built, with the container's address in it.
BUILT = {
    "jaxws": lambda: ["java", "-cp", f"build:{tools.class_path(tools.JAXWS_JARS)}", "Client"],
    "axis": lambda: ["java", "-cp", f"build:{tools.class_path(tools.AXIS_JARS)}", "Client"],
    "gsoap": lambda: ["build/client"],
}
NEEDS = {
    "jaxws": lambda: (need_program("wsimport"), tools.class_path(tools.JAXWS_JARS)),
    "axis": lambda: tools.class_path(tools.AXIS_JARS),
    "gsoap": tools.need_gsoap,
    "php": tools.need_php,
}


def test_every_example_is_run():
    assert {folder.name for folder in tools.CLIENTS.iterdir() if folder.is_dir()} == set(COMMANDS)


@pytest.mark.timeout(400)
@pytest.mark.parametrize("name", COMMANDS)
def test_a_client_misses_and_repeats_no_event_across_a_kill_on_either_engine(pool, name, tmp_path, request):
    NEEDS.get(name, list)()
    folder = shutil.copytree(
        tools.CLIENTS / name, tmp_path / name, ignore=shutil.ignore_patterns("build", "node_modules")
    )
    if name == "node":
        (folder / "node_modules").symlink_to(request.getfixturevalue("node_modules"))
    pool.configure("[startd]\ncpus = 1")
    environment = tools.direct_environment(GRIDCONTAINER_URL=pool.up().url, GRIDCONTAINER_TOKEN=pool.token)
    environment["JAVA_TOOL_OPTIONS"] = " ".join(tools.QUICK_JVM)
    run_across_a_kill(pool, COMMANDS[name], cwd=folder, env=environment)

    with Site(slots=1) as site:
        pool.cli("down")
        pool.configure(f"""
            container.engine = "htcondor"
            htcondor = {{ config = "{site.config}", token = "{site.token}" }}
        """)
        command = BUILT[name]() if name in BUILT else COMMANDS[name]
        run_across_a_kill(pool.up(), command, cwd=folder, env=environment)
        assert site.queue("JobStatus == 4") or site.history("JobStatus == 4"), "the schedd ran it"


def run_across_a_kill(pool, command, **options):
    # The one slot is taken, so the client's job is still waiting when the container dies.
    pool.write("blocker.sub", "executable = /bin/sleep\narguments = 400\ninitialdir = /tmp\nqueue")
    blocker = cluster_in(pool.cli("submit", "blocker.sub").stdout)
    case = Case(pool)
    eventually(lambda: case.statuses(blocker) == [RUNNING])
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as client:
        try:
            output = read_until(client.stdout, "Submit")
            pool.kill()
            pool.up().cli("rm", blocker)
            output += client.stdout.read()
            assert client.wait() == 0
        finally:
            client.kill()
    assert output.splitlines() == ["2.0 Submit", "2.0 Execute", "2.0 Terminated", "Completed", "42"]
