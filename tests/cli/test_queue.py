"""`submit`, the listings, the actions, `wait` and `why`."""

import json

from tests.cli.support import HELD, IDLE, REMOVED, RUNNING, read_until
from tests.pool import eventually


def test_a_file_with_an_error_queues_nothing(case):
    case.job("true", "queue", "request_memory = lots of it")
    assert case.cli("submit", "job.sub", expect=2).stderr.startswith("job.sub:4: ")
    assert case.queued() == []


def test_a_submission_id_queues_once(case):
    case.job("true", "arguments = $(Cluster)", queue="queue 2")
    ads = json.loads(case.cli("submit", "job.sub", "--hold", "--submission-id", "a key", "--json").stdout)
    cluster = ads[0]["ClusterId"]
    assert [(ad["ProcId"], ad["JobStatus"], ad["Args"]) for ad in ads] == [
        (n, HELD, str(cluster)) for n in (0, 1)
    ]
    again = case.cli("submit", "job.sub", "--submission-id", "a key").stdout
    assert again == f"2 job(s) were already submitted to cluster {cluster}.\n"
    assert len(case.queued()) == 2


def test_listings_page_to_the_end(case):
    case.job("true", queue="queue 2100")
    cluster = case.submit("--hold")
    listed = case.pool.json("q", cluster, "--attributes", "ProcId")
    assert [ad["ProcId"] for ad in listed] == list(range(2100))
    case.cli("rm", cluster, "--constraint", "ProcId > 0")
    assert case.cli("history", cluster).stdout.endswith("2,099 jobs: 0 succeeded, 0 failed, 2,099 removed\n")
    assert case.statuses() == [HELD]


def test_status_shows_the_slots(case):
    case.job(case.pause, "request_cpus = 3")
    cluster = case.submit()
    case.wait_until_started(cluster)
    (slot,) = eventually(lambda: case.pool.json("status", "--constraint", f'JobId == "{cluster}.0"'))
    assert (slot["Cpus"], slot["State"]) == (3, "Claimed")
    assert case.cli("status").stdout.endswith("2 slots: 1 claimed, 1 unclaimed; 1 of 4 CPUs free\n")
    assert case.pool.json("status", 'x" || true || "') == []


def test_a_job_is_vacated_held_edited_released_and_removed(case):
    case.job(case.pause)
    job_id = f"{case.submit()}.0"
    case.wait_until_started(job_id)
    assert case.cli("vacate", job_id).stdout == f"Job {job_id} vacated.\n"
    case.wait_until_started(job_id, times=2)

    case.cli("hold", job_id, "--reason", "lunch \x9b2J")
    listing = case.cli("q").stdout
    assert f"{job_id} is held: lunch \\x9b2J" in listing
    assert listing.endswith("1 job: 0 idle, 0 running, 1 held\n")
    assert f"job {job_id} was not vacated" in case.cli("vacate", job_id, expect=1).stderr

    case.cli("edit", job_id, "JobPrio", "-5", 'Note="a b"')
    (job,) = case.queued(job_id)
    assert (job["JobPrio"], job["Note"]) == (-5, "a b")

    case.cli("release", "--all")
    case.wait_until_started(job_id, times=3)
    case.cli("rm", job_id)
    assert "was removed" in case.cli("wait", job_id, expect=1).stderr
    assert eventually(lambda: case.finished(job_id))[0]["JobStatus"] == REMOVED


def test_wait_gives_the_jobs_result_before_and_after_they_end(case):
    case.job(f'{case.pause}; exit "$1"', "arguments = $(Process)", queue="queue 2")
    cluster = case.submit()
    assert "timed out" in case.cli("wait", cluster, "--timeout", "0.05", expect=1).stderr
    with case.popen("wait") as waiting:
        read_until(waiting.stdout, "is running")
        case.go()
        assert waiting.wait() == 1
        assert waiting.stdout.read().endswith("2 jobs: 1 succeeded, 1 failed\n")
    case.cli("wait", f"{cluster}.0")
    assert "there is no job 99999" in case.cli("wait", "99999", expect=1).stderr


def test_wait_ends_when_a_job_is_held_or_edited_out_of_reach(case):
    case.job(case.pause, "request_cpus = 4", queue="queue 2")
    cluster = case.submit()
    with case.popen("wait", cluster) as waiting:
        read_until(waiting.stdout, "is running")
        case.cli("edit", f"{cluster}.1", "RequestCpus", "5")
        assert waiting.wait() == 1
        assert f"Job {cluster}.1 can never match" in waiting.stderr.read()
    case.cli("hold", f"{cluster}.1", "--reason", "too wide")
    assert "is held: too wide" in case.cli("wait", cluster, expect=1).stderr
    assert case.statuses() == [RUNNING, HELD]


def test_why_tells_never_from_not_yet(case):
    case.job(
        case.pause,
        "request_cpus = 4",
        "request_memory = $(memory)",
        "requirements = $(needs)",
        queue="queue memory, needs from (\n1GB, true\n1GB, true\n900TB, true\n1GB, HasCVMFS\n)",
    )
    cluster = case.submit()
    case.wait_until_started(f"{cluster}.0")
    assert case.statuses() == [RUNNING, IDLE, IDLE, IDLE]
    said = case.cli("why", cluster).stdout
    for part in (
        f"Job {cluster}.0 is running.\n",
        f"Job {cluster}.1 is waiting its turn: 1 of 1 slot would take it when free.\n",
        f"Job {cluster}.2 can never match in this pool.\n"
        "  TARGET.Memory >= RequestMemory rejects 1 of 1 slot\n"
        "    job:   RequestMemory is 900 TiB\n",
        f"Job {cluster}.3 can never match in this pool.\n"
        "  HasCVMFS rejects 1 of 1 slot\n"
        "    slots: HasCVMFS is undefined\n",
    ):
        assert part in said
