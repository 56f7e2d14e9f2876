"""Measuring a job's processes, and holding it to its memory."""

import contextlib
import os
import sys
import uuid
from pathlib import Path

import pytest

from gridcondor.messages.execution import Ending, FollowJob, Phase
from gridcondor.starter._usage import found_cgroup
from tests.pool import eventually

HOG = f"{sys.executable} -S -c \"import time; kept = b'x' * ({{}} << 20); time.sleep(300)\""
# Each is well within the limit, and one has left the family.
TWO_HOGS = f"(setsid {HOG.format(40)} &); {HOG.format(40)}"
FORKS = HOG.format(30).replace("time.sleep", "import os; os.fork(); os.fork(); time.sleep")


def usage_of(job):
    return job.call(FollowJob(Phase.RUNNING, 1)).usage or {}


def test_a_job_is_held_for_what_its_processes_use_together_and_only_if_it_made_a_request(machine):
    silent, sharing = machine.start(HOG.format(150)), machine.start(f"exec {FORKS}", RequestMemory=70)
    job = machine.held(machine.script(TWO_HOGS, "request_memory = 70"))
    assert (job["HoldReasonCode"], job["HoldReasonSubCode"]) == (34, 102)
    assert 70 < job["MemoryUsage"] < 120
    assert f"limit of 70 MiB, and had used {job['MemoryUsage']} MiB" in job["HoldReason"]
    eventually(lambda: usage_of(silent).get("MemoryUsage", 0) > 150)
    eventually(lambda: usage_of(sharing).get("NumPids") == 4)
    assert silent.status().phase is sharing.status().phase is Phase.RUNNING


def test_the_cpu_of_a_process_that_has_ended_still_counts(machine):
    spin = f"{sys.executable} -S -c 'import time\nwhile time.process_time() < 0.2: pass'"
    job = machine.start(f"{spin}; echo $$ >> pids; until [ -e go ]; do sleep 0.1; done")

    def cpu(ad):
        return ad.get("RemoteUserCpu", 0) + ad.get("RemoteSysCpu", 0)

    eventually(lambda: cpu(usage_of(job)) > 0.15)
    (job.folder / "go").touch()
    update = job.outcome().update
    assert cpu(update) >= 0.2
    assert update["ImageSize"] >= update["ResidentSetSize"] > 0 < update["CpusUsage"]


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "attributes"), [("hard", {}), ("none", {"RequestMemory": 50})])
def test_the_owner_can_enforce_every_request_or_none(own_machine, policy, attributes):
    job = own_machine.up(f"CGROUP_MEMORY_LIMIT_POLICY = {policy}").start(HOG.format(150), **attributes)
    if policy == "hard":
        assert "limit of 128 MiB" in job.outcome().reason
    else:
        eventually(lambda: usage_of(job).get("MemoryUsage", 0) > 150)


@pytest.fixture
def cgroup():
    """One of version 1, below our own. Version 2 allows none below a cgroup that has processes."""
    rows = [line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = next((path for _, controllers, path in rows if controllers == "memory"), "/none")
    folder = Path(f"/sys/fs/cgroup/memory{own}/test-{uuid.uuid4().hex}")
    try:
        folder.mkdir()
    except OSError as error:
        pytest.skip(f"no memory cgroup of version 1 can be made here: {error}")
    yield folder
    for one in (*(child for child in folder.iterdir() if child.is_dir()), folder):
        with contextlib.suppress(OSError):
            one.rmdir()


@pytest.mark.slow
def test_in_a_delegated_cgroup_the_kernel_stops_a_job_between_samples(cgroup, own_machine):
    own_machine.up(f"BASE_CGROUP = {cgroup.relative_to('/sys/fs/cgroup/memory')}")
    spike = f"sleep 0.3; {sys.executable} -S -c \"b'x' * (100 << 20)\"; true"
    outcome = own_machine.start(spike, RequestMemory=40).outcome()
    assert (outcome.hold_code, outcome.update["MemoryUsage"] in range(40, 60)) == (34, True)
    assert own_machine.start(spike, RequestMemory=200).outcome().ending is Ending.EXITED
    assert not [child for child in cgroup.iterdir() if child.is_dir()]


def test_a_cgroup_is_found_only_where_one_was_delegated(tmp_path):
    for limit in "unit/memory.max", "unit/main/memory.max", "memory/ours/memory.limit_in_bytes":
        (tmp_path / limit).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / limit).touch()
    os.chown(tmp_path / "memory/ours", uid := os.geteuid() or 1234, -1)
    found = [found_cgroup("4:memory:/ours\n0::/\n", str(tmp_path), one) for one in (uid, uid + 1, 0)]
    assert found == [f"{tmp_path}/memory/ours", None, None]
    assert found_cgroup("0::/unit/main\n", str(tmp_path), uid) is None
    try:
        os.setxattr(tmp_path / "unit", "user.delegate", b"1")
    except (OSError, AttributeError):
        pytest.skip("the temporary folder has no extended attributes")
    assert found_cgroup("0::/unit/main\n", str(tmp_path), uid) == f"{tmp_path}/unit"
    assert found_cgroup("0::/unit\n", str(tmp_path), uid) is None
