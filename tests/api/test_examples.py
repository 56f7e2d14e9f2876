import subprocess
import sys

import pytest

from tests.pool import ROOT

ENDINGS = {
    "python/jobs.py": "2 squared is 4\n3 squared is 9\n4 squared is 16\n",
    "python/jobs_async.py": "one two three\n",
    "python/any_service.py": "wsrf-rl:ResourceTermination\nServiceHasTerminated\n",
    "python/consumer.py": " exited with code 1\n",
    "clients/zeep/client.py": " Terminated\nCompleted\n42\n",
}


@pytest.mark.parametrize("name", ENDINGS)
def test_an_example_runs_as_written(engine_pool, name):
    remote = {"GRIDCONTAINER_URL": engine_pool.url, "GRIDCONTAINER_TOKEN": engine_pool.token}
    done = subprocess.run(
        [sys.executable, "-W", "error::ResourceWarning", ROOT / "examples" / name],
        env=engine_pool.environment | (remote if name.startswith("clients") else {}),
        cwd=engine_pool.folder,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith(ENDINGS[name])
