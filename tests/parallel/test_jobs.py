"""Parallel jobs, through a real container."""

import asyncio
import re

import pytest

from gridcondor.flocking._survey import survey
from gridcondor.messages import scheduler as messages
from gridcondor.messages.common import InvalidJob
from gridcondor.messages.execution import Vacate
from tests.parallel.support import Gang, parallel
from tests.pool import eventually
from tests.workers.test_masters import Master

ALL = "parallel_shutdown_policy = WAIT_FOR_ALL"


def test_each_node_has_its_number_and_its_files(condor):
    for node in range(3):
        condor.write(f"in.{node}", f"input {node}\n")
    condor.write(
        "job.sh", '#!/bin/sh\necho $1 $_CONDOR_PROCNO/$_CONDOR_NPROCS "$A" $(cat); echo e$1 >&2', True
    )
    lines = ("executable = job.sh", "arguments = $(Node)", "environment = \"A='n $(Node)'\"", "log = log")
    files = ("input = in.$(Node)", "output = out.$(Node)", "error = err")
    condor.write("job.sub", parallel(3, *lines, *files, "queue"))
    for way in ("--spool", "--no-spool"):
        told = condor.pool.cli("run", way, "job.sub", cwd=condor.folder).stdout
        assert [condor.read(f"out.{n}") for n in range(3)] == [
            f"{n} {n}/3 n {n} input {n}\n" for n in range(3)
        ]
        assert [condor.read(name) for name in ("err", "err.1", "err.2")] == ["e0\n", "e1\n", "e2\n"]
        assert "err.2" in told
        numbers = re.findall(r"(?m)^(\d{3}) \(", log := condor.read("log"))
        assert sorted(numbers) == ["000", "001", "005", *["014"] * 3, *["015"] * 3]
        assert "Node 2 executing on host" in log
        for path in (*condor.folder.glob("out.*"), *condor.folder.glob("err*"), condor.folder / "log"):
            path.unlink()


@pytest.mark.slow
def test_each_node_may_have_a_folder_of_its_own_unless_the_job_is_spooled(condor):
    for node in range(2):
        condor.write(f"n{node}/in", str(node))
    lines = ("shell = cat in", "initialdir = n$(Node)", "output = out", "log = log", "queue")
    condor.write("job.sub", parallel(2, *lines))
    assert "n0/log, n0/out, n1/out" in condor.pool.cli("run", "job.sub", cwd=condor.folder).stdout
    assert [condor.read(f"n{node}/out") for node in range(2)] == ["0", "1"]
    assert "one folder" in condor.pool.cli("run", "--spool", "job.sub", cwd=condor.folder, expect=2).stderr


def test_nodes_share_attributes_and_policy_is_for_the_whole_job(condor):
    condor.write(
        "job.sh",
        """
        #!/bin/sh
        [ $_CONDOR_PROCNO = 0 ] && condor_chirp set_job_attr Port 7 && exec condor_workers send 1 go
        condor_workers receive && exit $(condor_chirp get_job_attr Port)
        """,
        executable=True,
    )
    job_id = condor.submit(parallel(2, "executable = job.sh", ALL, "max_retries = 1"))
    assert (condor.wait(job_id).exit_code, condor.job(job_id)["NumJobStarts"]) == (7, 2)


def test_a_vanilla_job_may_ask_for_parallel_scheduling(condor):
    lines = "+WantParallelScheduling = true\nmachine_count = 2\noutput = out\n"
    condor.finish(condor.submit(lines + "shell = echo $_CONDOR_PROCNO"))
    assert (condor.read("out"), condor.read("out.1")) == ("0\n", "1\n")


def test_a_cluster_is_one_gang_and_is_steered_as_one(condor):
    gang = Gang(condor, 1, "queue", "machine_count = 2", "request_cpus = 2", "queue")
    gang.count = 3
    first, second = map(condor.job, gang.until_started().ids)
    assert (first["CurrentHosts"], second["CurrentHosts"]) == (1, 2)
    assert first["AllRemoteHosts"] == f"{first['RemoteHosts']},{second['RemoteHosts']}"
    eventually(lambda: sorted(one["Cpus"] for one in condor.slots().values()) == [1, 2, 2, 3])

    condor.call(messages.HoldJobs(gang.ids[1:]))
    assert [condor.held(one)["HoldReasonCode"] for one in gang.ids] == [1, 1]
    eventually(lambda: not gang.alive())
    cluster = (gang.id.partition(".")[0],)
    assert condor.call(messages.ReleaseJobs(cluster)).job_ids == gang.ids
    gang.until_started(2)
    condor.call(messages.VacateJobs(gang.ids[:1]))
    gang.until_started(3)
    assert len(gang.alive()) == 3
    condor.call(messages.RemoveJobs(gang.ids[:1]))
    condor.until_gone(*cluster)
    assert not gang.alive()
    assert [condor.job(one)["JobStatus"] for one in gang.ids] == [3, 3]


def test_node_0_ends_the_job_unless_it_waits_for_all_and_so_does_any_failure(condor):
    moved = "should_transfer_files = YES\nerror = err.$(Node)"
    usual, patient, failing = (
        Gang(condor, 2, *lines, name=f"g{n}") for n, lines in enumerate([(), (ALL,), (ALL, moved)])
    )
    for gang in (usual, patient, failing):
        gang.until_started()
    patient.exit(0, 0)
    usual.exit(0, 0)
    failing.exit(3, 1)
    condor.finish(usual.id)
    assert condor.wait(failing.id).exit_code == 3
    assert [condor.read(f"err.{node}") for node in range(2)] == ["node 0 waits\n", "node 1 waits\n"]
    assert (usual.alive(), failing.alive(), len(patient.alive())) == ([], [], 1)
    patient.exit(0, 1)
    assert condor.finish(patient.id)["NumJobStarts"] == 1


def test_the_loss_of_one_node_starts_all_again(condor):
    gang = Gang(condor, 3).until_started()
    condor.call(Vacate("the owner is back"), condor.job(gang.id)["ShadowHandle"].split("/", 3)[3])
    gang.until_started(2)
    assert len(gang.alive()) == 3
    assert condor.job(gang.id)["VacateReason"] == "node 0: the owner is back"
    gang.exit(0)
    condor.finish(gang.id)


def test_a_node_that_cannot_start_holds_the_job(condor):
    condor.write("in.0", "")
    gang = Gang(condor, 2, "input = in.$(Node)")
    assert re.match(r"node 1: .*in\.1", condor.held(gang.id)["HoldReason"])
    assert not gang.alive()


@pytest.mark.slow
def test_large_jobs_of_two_users_and_two_schedulers_all_finish(condor):
    private = condor.pool.cli("private", "scheduler").stdout.split()[-1]
    text = parallel(5, "executable = /bin/true", "transfer_executable = false", "queue")
    condor.write("job.sub", text)
    users = ({}, {"GRIDCONTAINER_SCHEDULER": private})
    users += ({"GRIDCONTAINER_URL": condor.pool.url, "GRIDCONTAINER_TOKEN": condor.pool.user("bob@here")},)
    blocker = Gang(condor, 4).until_started()
    runs = [condor.pool.popen("run", "job.sub", env=env, cwd=condor.folder) for env in users]
    eventually(lambda: len(condor.queue()) == 3)
    assert sum(one["State"] == "Claimed" for one in condor.slots().values()) == 4  # Nobody holds a part.
    blocker.exit(0)
    for run in runs:
        told = run.communicate(timeout=60)
        assert run.returncode == 0, told
    condor.pool.cli("call", private, "destroy")


def test_a_stream_of_small_jobs_does_not_starve_a_large_one(condor):
    small = "executable = /bin/sleep\narguments = 0.$INT(N)\nN = $(Process) % 5 + 3\n"
    condor.submit_all(small + "accounting_group_user = small\naccounting_group = stream\nqueue 400")
    eventually(lambda: condor.data("Scheduler", "totalRunningJobs", int) == [8])
    condor.finish(condor.submit(parallel(8, "executable = /bin/true")))
    assert condor.data("Scheduler", "totalIdleJobs", int)[0] > 300


def test_a_job_that_can_never_be_seated_is_explained(condor):
    condor.write("job.sub", parallel(5, "executable = /bin/true", "request_cpus = 2", "queue"))
    told = condor.pool.cli("run", "job.sub", cwd=condor.folder, expect=1).stderr
    assert "can never match" in told
    assert "it needs 5 slots at once, and an empty pool would have room for 4" in told
    fitted = condor.pool.cli("run", "--fit", "job.sub", cwd=condor.folder).stderr
    assert "lowered machine_count from 5 to 4" in fitted


def test_why_says_for_whom_slots_are_kept(condor):
    condor.gated()
    large = condor.submit(parallel(8, "executable = /bin/true"))
    small = condor.submit("executable = /bin/true")
    eventually(lambda: f"kept for the parallel job {large[:-2]}" in condor.pool.cli("why", small).stdout)
    assert "needs 8 slots at once, and there is room now for 7" in condor.pool.cli("why", large).stdout
    assert condor.job(small)["JobStatus"] == 1
    condor.call(messages.RemoveJobs((large,)))
    condor.finish(small)


def test_gangs_masters_and_workers_are_not_offered_to_other_pools(condor):
    stay = (
        "universe = parallel\nmachine_count = 1",
        "max_workers = 1",
        "+WantParallelScheduling = true\nmachine_count = 1",
    )
    never = "executable = /bin/true\nrequirements = false\n"
    plain, *_ = (condor.submit(never + lines) for lines in ("", *stay))
    assert Master(condor, never + "max_workers = 1").request(1).wanted == 1

    class Home:
        def port(self, scheduler):
            return self

        async def call(self, request):
            return condor.call(request)

    offered = asyncio.run(survey(Home(), ["Scheduler"], ()))
    assert [(one.job["ClusterId"], one.count) for one in offered.values()] == [(int(plain[:-2]), 1)]


@pytest.mark.parametrize("count", [0, 1025])
def test_a_count_out_of_range_is_refused(condor, count):
    (ad,) = condor.ads_of(parallel(1, "executable = /bin/true"))
    ad["MaxHosts"] = count
    with pytest.raises(InvalidJob, match="from 1 to 1,024"):
        condor.call(messages.Submit(jobs=(messages.Ad(text=ad),)))


@pytest.mark.slow
def test_a_gang_outlives_its_container(fresh):
    fresh.pool.up("--slots", 3)
    gang = Gang(fresh, 3, ALL).until_started()
    gang.exit(0, 0)
    eventually(lambda: "NodeTerminated" in fresh.types(gang.id))
    fresh.pool.kill()
    gang.exit(4, 1, 2)
    fresh.pool.up("--slots", 3)
    assert fresh.wait(gang.id).exit_code == 4
    assert (list(map(len, gang.starts())), gang.alive()) == ([1, 1, 1], [])

    gang = Gang(fresh, 3, name="second").until_started()
    fresh.pool.cli("down")
    assert not gang.alive()
    fresh.pool.up("--slots", 3)
    gang.until_started(2).exit(0)
    fresh.finish(gang.id)


@pytest.mark.slow
def test_a_gang_is_suspended_while_any_node_is(fresh):
    nap = "SUSPEND = TARGET.Node =?= 1 && time() - JobStart < 3\nCONTINUE = time() - JobStart >= 3"
    policy = fresh.write("site.conf", f"WANT_SUSPEND = true\nPOLLING_INTERVAL = 1\n{nap}")
    fresh.pool.up("--slots", 2, "--policy", policy)
    gang = Gang(fresh, 2).until_started()
    eventually(lambda: "Unsuspended" in fresh.types(gang.id))
    gang.exit(0)
    assert fresh.finish(gang.id)["TotalSuspensions"] == 1
