import json
import logging
import subprocess
import sys

import pytest

from gridcontainer import logs
from tests.keeping.support import finish
from tests.pool import eventually

FORGERY = 'x\n{"level": "error", "message": "forged"}\r\u2028\x1b[2J'
NOISY = f"""
import logging, subprocess
from gridcontainer.authoring import GridService
from spyne import rpc

class Noisy(GridService):
    @rpc()
    def shout(self):
        for number in range(300):
            logging.getLogger("noisy").warning("line %d %s", number, "." * 100)
        logging.getLogger("noisy").info("%s", {FORGERY!r})
        subprocess.run(["sh", "-c", 'printf "%s" "$0" >&2; echo; echo from a child', {FORGERY!r}])
"""


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.slow
def test_logs_are_json_rotated_and_cannot_be_forged(pool):
    pool.configure("[log]\nfile_mib = 0.01\nold_files = 2")
    pool.up("--service", f"{pool.write('noisy.py', NOISY)}:Noisy")
    assert records(pool.home.log)[-1]["message"].startswith("up at")
    finish(pool)
    instance = pool.cli("call", "NoisyFactory", "createService").stdout
    name = "Noisy/" + instance.split("/Noisy/")[1][:32]
    pool.cli("call", name, "shout")
    eventually(lambda: "from a child" in pool.home.log.read_text())
    files = sorted(pool.home.path.glob("container.log*"), reverse=True)
    assert [path.name for path in files] == ["container.log.2", "container.log.1", "container.log"]
    assert all(path.stat().st_size <= 0.01 * 2**20 for path in files)
    found = [record for path in files for record in records(path)]
    numbers = [int(one["message"].split()[1]) for one in found if one["message"].startswith("line")]
    assert numbers == list(range(numbers[0], 300))
    assert [one["logger"] for one in found if "forged" in one["message"]] == ["noisy", "stderr"]

    pool.configure('[log]\nlevel = "error"')
    pool.cli("master", "reload")
    pool.cli("down")
    assert "stopped" not in pool.home.log.read_text()
    assert records(pool.home.runner / "log")[0]["message"] == "up"


def test_in_text_only_a_record_begins_at_the_margin():
    first, *rest = logs._Text().format(logging.makeLogRecord({"msg": FORGERY})).splitlines()
    assert first.endswith(": x")
    assert rest == ['    {"level": "error", "message": "forged"}\\r\\u2028\\x1b[2J']


def test_the_runners_log_is_rotated(tmp_path):
    script = (
        "from gridcondor.runner.log import log\nlog.configure('warning', '1000', '2')\n"
        "for number in range(100): log.write('warning', f'{number}\\n')\nlog.write('info', 'unwanted')"
    )
    with (tmp_path / "log").open("a") as file:
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, stderr=file, check=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "log.1", "log.2"]
    assert records(tmp_path / "log")[-1]["message"] == "99\n"
