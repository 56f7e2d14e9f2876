"""Each example generates its stubs from the live WSDL, and sees its container killed and restarted."""

import shutil
import subprocess
import sys

import pytest

from tests.cli.support import Case, read_until
from tests.interop import tools
from tests.outside import need_program

COMMANDS = {
    "zeep": [sys.executable, "client.py"],
    "jaxws": ["./run.sh"],
    "axis": ["./run.sh"],
    "gsoap": ["./run.sh"],
    "php": ["php", "client.php"],
    "node": ["node", "client.mjs"],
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
def test_a_client_misses_and_repeats_no_event_across_a_kill(own_pool, name, tmp_path, request):
    NEEDS.get(name, list)()
    folder = shutil.copytree(
        tools.CLIENTS / name, tmp_path / name, ignore=shutil.ignore_patterns("build", "node_modules")
    )
    if name == "node":
        (folder / "node_modules").symlink_to(request.getfixturevalue("node_modules"))
    # The one slot is taken, so the client's job is still waiting when the container dies.
    case = Case(pool := own_pool(1).up())
    case.job("exec sleep 400")
    blocker = case.submit()
    case.wait_until_started(blocker)
    environment = tools.direct_environment(GRIDCONTAINER_URL=pool.url, GRIDCONTAINER_TOKEN=pool.token)
    with subprocess.Popen(
        COMMANDS[name], cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as client:
        try:
            output = read_until(client.stdout, "Submit")
            pool.kill()
            pool.up().cli("rm", blocker)
            output += client.stdout.read()
            assert client.wait() == 0
        finally:
            client.kill()
    assert output.splitlines() == ["2.0 Submit", "2.0 Execute", "2.0 Terminated", "Completed", "42"]
