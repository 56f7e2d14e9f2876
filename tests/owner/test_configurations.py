"""Whole policy files: slot types, probes, mistakes, and a machine shared by long-running services."""

import contextlib
import os
import subprocess
import sys

import pytest

from gridcondor.classad import ClassAd
from gridcondor.messages.common import ClaimRefused
from gridcondor.messages.matchmaking import WaitForAds
from gridcondor.policy import Policy
from gridcondor.startd._machine import make_slots
from gridcondor.startd._probes import probes_of
from gridcondor.startd._rules import Rules
from gridcondor.startd._settings import StartdSettings
from gridcondor.startd._slots import Slots
from gridcondor.starter import UsageKnobs
from gridcontainer.messages.core import ReloadConfiguration
from gridcontainer.settings import SettingsError
from tests.docs.pages import manual
from tests.network.support import Cluster
from tests.pool import ROOT, eventually, is_alive
from tests.services.support import Condor

# Five tenants. While the machine is overloaded, one that causes more than twice its share is suspended.
SERVICE_NODE = """
    NUM_CPUS = 5
    VIRTUAL_MACHINE_TYPE_1 = cpus=20%, ram=20%, swap=20%, disk=20%
    NUM_VIRTUAL_MACHINES_TYPE_1 = 5
    Share = 3
    Full = ($(Share) * $(NUM_CPUS))
    START = TotalLoadAvg < $(Full)
    WANT_SUSPEND = True
    SUSPEND = TotalLoadAvg > $(Full) && \\
        TotalLoadAvg * (CondorLoadAvg / TotalCondorLoadAvg) > 2 * $(Share)
    CONTINUE = TotalLoadAvg < $(Full) / 2
    WANT_VACATE = False
    KILL = True
"""


@pytest.mark.slow
def test_a_service_node_suspends_only_the_tenant_that_overloads_it(own_machine):
    machine = own_machine.up(SERVICE_NODE)
    machine.turn(TotalLoadAvg=1.0)
    assert [(slot["Cpus"], slot["SlotType"]) for slot in machine.slots().values()] == [(1, "Static")] * 5
    quiet, greedy = machine.start(), machine.start()
    machine.turn(TotalLoadAvg=20.0, TotalCondorLoadAvg=0.0, CondorLoadAvg=0.0)  # 0/0 suspends no one.
    assert quiet.slot["Activity"] == greedy.slot["Activity"] == "Busy"
    with pytest.raises(ClaimRefused):
        machine.start()
    its_load = f"SlotID = {greedy.slot['SlotID']}\nCondorLoadAvg = 9.0"
    machine.turn(its_load, TotalLoadAvg=14.0, TotalCondorLoadAvg=10.0, CondorLoadAvg=1.0)
    assert greedy.slot["Activity"] == "Busy"
    machine.turn(its_load, TotalLoadAvg=20.0, TotalCondorLoadAvg=10.0, CondorLoadAvg=1.0)
    eventually(lambda: greedy.stopped() == {True})
    machine.turn(TotalLoadAvg=10.0)
    assert (greedy.stopped(), quiet.stopped()) == ({True}, {False})
    machine.turn(TotalLoadAvg=6.0)
    eventually(lambda: greedy.stopped() == {False})

    spinner = machine.start("echo $$ >> pids; while :; do :; done")  # This time its load is measured.
    machine.turn(TotalLoadAvg=20.0)
    eventually(lambda: spinner.stopped() == {True})


@pytest.mark.slow
def test_probes_in_each_mode_and_an_idle_machine_that_stays_quiet(own_machine):
    script = '#!/bin/sh\nprintf \'Word = "%s %s"\\r\\nnot an attribute\\n-\\n\' "$1" "$END"; exec sleep 300'
    machine = own_machine.up(
        f"""
        NUM_SLOTS = 2
        START = KeyboardIdle >= 0 && TARGET.Owner =!= "eve"
        STARTD_CRON_JOBLIST = stream, once, slow
        STARTD_CRON_STREAM_EXECUTABLE = {own_machine.write("stream.sh", script, executable=True)}
        STARTD_CRON_STREAM_MODE = WaitForExit
        STARTD_CRON_STREAM_ARGS = "'two words'"
        STARTD_CRON_STREAM_ENV = END=more
        STARTD_CRON_STREAM_PREFIX = Site
        STARTD_CRON_ONCE_EXECUTABLE = /bin/echo
        STARTD_CRON_ONCE_ARGS = Shelf = 4
        STARTD_CRON_ONCE_MODE = OneShot
        STARTD_CRON_ONCE_SLOTS = 2
        STARTD_CRON_SLOW_EXECUTABLE = /bin/sleep
        STARTD_CRON_SLOW_ARGS = 300
        STARTD_CRON_SLOW_PERIOD = 0.5
        STARTD_CRON_SLOW_KILL = True
        """
    )
    eventually(lambda: [slot.get("Shelf") for slot in machine.slots().values()] == [None, 4])
    eventually(lambda: machine.slots()["slot1"].get("SiteWord") == "two words more")
    eventually(lambda: "slow was killed" in machine.pool.home.log.read_text())
    assert "'not an attribute', which is skipped" in machine.pool.home.log.read_text()
    eventually(lambda: not any("ProbesPending" in slot for slot in machine.slots().values()))
    generation = machine.call(WaitForAds(0), "Collector").generation
    assert machine.call(WaitForAds(generation, 1.5), "Collector").generation == generation


@pytest.mark.slow
def test_a_reload_applies_a_changed_file_to_a_running_job_and_ends_the_old_probes(own_machine):
    probe = own_machine.write(
        "probe.sh", '#!/bin/sh\necho "Probe = $$"; echo -; exec sleep 300', executable=True
    )
    knobs = f"STARTD_CRON_JOBLIST = p\nSTARTD_CRON_p_EXECUTABLE = {probe}\nSTARTD_CRON_p_MODE = OneShot\n"
    job = (machine := own_machine.up(knobs)).start()
    old = eventually(lambda: machine.slots()["slot1"].get("Probe"))
    machine.write("policy.conf", "PREEMPT = True\nPOLLING_INTERVAL = 0.1")
    machine.call(ReloadConfiguration(), "Master")
    assert "PREEMPT" in job.outcome().reason
    eventually(lambda: not is_alive(old))


@pytest.mark.slow
def test_a_job_waits_for_a_slow_probe_which_dies_with_a_killed_container(own_machine):
    own_machine.write(
        "probe.sh",
        "#!/bin/sh\nsleep 300 & echo $! > child; read word < cue; echo Licensed = true; echo -; wait",
        executable=True,
    )
    os.mkfifo(cue := own_machine.folder / "cue")
    machine = own_machine.up(
        f"""
        START = Memory > 200 && NumDynamicSlots == 0
        STARTD_CRON_JOBLIST = p
        STARTD_CRON_p_EXECUTABLE = {own_machine.folder}/probe.sh
        STARTD_CRON_p_CWD = {own_machine.folder}
        STARTD_CRON_p_MODE = OneShot
        """
    )
    job_id = machine.submit("executable = /bin/true\nrequirements = TARGET.Licensed")
    assert "may later" in machine.pool.cli("why").stdout
    cue.write_text("go\n")
    machine.finish(job_id)  # Though that START is false of the dynamic slot.
    assert machine.types(job_id) == ["Submit", "Execute", "Terminated"]
    assert "ProbesPending" not in machine.slots()["slot1"]
    child = int(machine.read("child"))
    assert is_alive(child)
    machine.pool.kill()
    eventually(lambda: not is_alive(child))


@pytest.mark.slow
def test_a_worker_behind_nat_serves_a_meta_scheduler_and_is_drained_by_name(tmp_path):
    with contextlib.closing(Cluster(tmp_path)) as cluster:
        manager, worker = cluster.manager(), cluster.member(slots=1, nat=True, policy="CLAIM_WORKLIFE = 0")
        example = [sys.executable, ROOT / "examples/direct/meta_scheduler.py", "echo a", "echo b", "echo c"]
        as_ada = manager.environment | {"GRIDCONTAINER_TOKEN": manager.user("ada@example.org")}
        assert subprocess.check_output(example, env=as_ada, timeout=60) == b"a\nb\nc\n"  # On three claims.
        eventually(lambda: len(cluster.ads()) == 1)
        assert "has no machine" in manager.cli("drain", "nowhere", expect=1).stderr
        manager.cli("drain", worker.name, "--quick")
        assert [ad["State"] for ad in cluster.ads()] == ["Drained"]


@pytest.mark.slow
def test_a_member_that_submits_and_executes_runs_its_own_local_jobs(tmp_path):
    with contextlib.closing(Cluster(tmp_path)) as cluster:
        cluster.manager("execute", slots=1)
        condor = Condor(member := cluster.member("submit", "execute", slots=1))
        job = condor.finish(condor.submit("executable = /bin/true\nuniverse = local"))
        assert job["LastRemoteHost"].endswith(f"@{member.name}")


def test_a_claim_that_the_first_release_recorded_is_restored(tmp_path):
    policy, settings = Policy(), StartdSettings(cpus=4)
    slots = Slots(
        make_slots(
            settings, policy, Rules(policy, settings), "gsh://a/Startd", str(tmp_path), None, ClassAd(), {}
        )
    )
    slots.restore(["id", 1, 3, {"Cpus": 3, "Memory": 1, "Disk": 1}, {}, "a@b"], ClassAd({"User": "a@b"}), 0)
    assert [(ad["Cpus"], ad.get("RemoteUser")) for ad in slots.ads()] == [(1, None), (3, "a@b")]


def test_the_manuals_examples_are_read_without_a_warning(tmp_path):
    blocks = [*manual()["owner-policy"].blocks, *manual()["slots"].blocks]
    examples = [block.text for block in blocks if block.language == "policy"]
    assert len(examples) == 3
    for text in examples:
        assert read(tmp_path, text.replace("/usr/local/bin/print-temperature", "/bin/sh"))[1] == []


def read(folder, text, **settings):
    (path := folder / "policy.conf").write_text(text)
    policy, settings = Policy(str(path)), StartdSettings(**settings)
    UsageKnobs(policy), probes_of(policy)
    slots = make_slots(
        settings, policy, Rules(policy, settings), "gsh://a/Startd", str(folder), None, ClassAd(), {}
    )
    return [slot.ad for slot in slots], policy.warnings()


def test_slot_types_take_amounts_parts_and_what_is_left(tmp_path):
    text = """
        NUM_CPUS = 8
        MEMORY = 8000
        SLOT_TYPE_1 = c = 2, mem=1/8, GPUs=1
        NUM_SLOTS_TYPE_1 = 2
        SLOT_TYPE_2 = 50 %, ram=auto, gpus=auto
        NUM_SLOTS_TYPE_2 = 1
        SLOT_TYPE_2_PARTITIONABLE = True
    """
    ads, warnings = read(tmp_path, text, resources={"GPUs": 4})
    assert [[ad[name] for name in ("SlotType", "Cpus", "Memory", "AssignedGPUs")] for ad in ads] == [
        ["Static", 2, 1000, "0"],
        ["Static", 2, 1000, "1"],
        ["Partitionable", 4, 6000, "2,3"],
    ]
    assert warnings == []


def test_a_setting_stands_against_a_knob_but_both_starts_must_hold(tmp_path):
    text = "NUM_CPUS = 9\nRANK = 2\nSTART = TARGET.A"
    (ad,), warnings = read(tmp_path, text, cpus=3, rank="1", start="TARGET.B")
    assert (ad["Cpus"], ad["Rank"]) == (3, 1)
    assert [warning.split()[2] for warning in warnings] == ["NUM_CPUS", "RANK"]
    jobs = [ClassAd({"A": a, "B": b}) for a, b in ((True, True), (True, False), (False, True))]
    assert [ad.evaluate("Start", job) for job in jobs] == [True, False, False]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("SUSPEND = LoadAvg >", "SUSPEND"),
        ("SLOT_TYPE_1 = cpus=3\nNUM_SLOTS_TYPE_1 = 2", "take 6 of Cpus, and the machine has 4"),
        ("SLOT_TYPE_1 = 10%\nNUM_SLOTS_TYPE_1 = 2", "would get no Cpus"),
        ("SLOT_TYPE_1 = cpus=1/0\nNUM_SLOTS_TYPE_1 = 2", "is not like"),
        ("SLOT_TYPE_1 = tapes=1\nNUM_SLOTS_TYPE_1 = 2", "no resource 'tapes'"),
        ("NUM_SLOTS = 5", "each of 5 slots needs a CPU"),
        ("STARTD_ATTRS = Missing", "has no value"),
        ("STARTD_CRON_JOBLIST = a", "has no STARTD_CRON_a_EXECUTABLE"),
        ("STARTD_CRON_a_PERIOD = soon\nSTARTD_CRON_JOBLIST = a\nSTARTD_CRON_a_EXECUTABLE = /bin/sh", "5m"),
        ("CGROUP_MEMORY_LIMIT_POLICY = soft", "requested, hard or none"),
        ("BASE_CGROUP = no/such", "not a memory cgroup"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, line, message):
    with pytest.raises(SettingsError, match=rf"policy.conf:2: .*{message}"):
        read(tmp_path, f"NUM_CPUS = 4\n{line}")
