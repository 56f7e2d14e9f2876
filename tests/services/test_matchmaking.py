import pytest

from gridcondor.classad import ClassAd, parse_ads
from gridcondor.engines.embedded._claims import Charge, Claim
from gridcondor.messages import claims, matchmaking
from gridcondor.messages.common import Ad, ClaimRefused, FileInfo, InvalidJob, ReadFile, WrongState
from gridcondor.messages.execution import AssignJob, Ending, GetStatus, Phase, StartJob
from gridcontainer.messages import ogsi
from gridcontainer.soap import OGSI, AnyElement, InvalidRequest
from tests.pool import eventually
from tests.services.support import creation


def ad(text):
    return parse_ads(f"[{text}]")[0]


def started_order(condor):
    return [event.job_id for event in condor.events() if event.type == "Execute"]


def test_a_partitionable_slot_is_carved_by_every_resource(fresh):
    fresh.pool.configure("""
        [startd]
        cpus = 8
        memory_mib = 1000
        resources = {gpus = ["GPU-a", "GPU-b", "GPU-c"], Licences = 1}
    """)
    fresh.pool.up()
    fresh.gated("first", "request_cpus = 2\nrequest_memory = 600\nrequest_gpus = 2\nrequest_licences = 1")
    blocked = [
        fresh.submit(f"executable = /bin/true\n{request}")
        for request in (
            "request_cpus = 7",
            "request_memory = 401",
            "request_gpus = 2",
            "request_licences = 1",
        )
    ]
    for request, devices in (("request_gpus = 1", "GPU-c\n"), ("", "-1\n")):
        fresh.finish(fresh.script("echo $CUDA_VISIBLE_DEVICES", request))
        assert fresh.read("out") == devices
    slots = eventually(lambda: (slots := fresh.slots()).keys() == {"slot1", "slot1_1"} and slots)
    names = ("Cpus", "Memory", "GPUs", "Licences", "AssignedGPUs", "State")
    assert [slots["slot1"][name] for name in names] == [6, 400, 1, 0, "GPU-c", "Unclaimed"]
    assert [slots["slot1_1"][name] for name in names] == [2, 600, 2, 1, "GPU-a,GPU-b", "Claimed"]
    assert [job["JobStatus"] for job in fresh.queue(*blocked)] == [1, 1, 1, 1]
    fresh.let_go("first")
    for job in blocked:
        fresh.finish(job)


def test_static_slots_follow_both_sides_requirements_and_the_jobs_rank(fresh):
    fresh.pool.configure("""
        [startd]
        cpus = 5
        static_slots = 3
        start = 'TARGET.Project =!= "banned" || SlotID == 1'
        attributes = {Site = "north"}
    """)
    fresh.pool.up()
    assert [(slot["SlotType"], slot["Cpus"]) for slot in fresh.slots().values()] == [
        ("Static", n) for n in (2, 2, 1)
    ]
    for text, slot in (
        ("rank = SlotID", "slot3"),
        ("rank = SlotID\nrequest_cpus = 2", "slot2"),
        ('rank = SlotID\n+Project = "banned"', "slot1"),
        ('requirements = Site == "north" && SlotID == 2', "slot2"),
    ):
        job = fresh.finish(fresh.submit(f"executable = /bin/true\n{text}"))
        assert job["LastRemoteHost"].startswith(f"{slot}@")
        fresh.clear()


def test_order_is_by_the_slots_rank_then_priority_then_age(fresh):
    fresh.pool.configure("[startd]\ncpus = 1\nrank = 'TARGET.Favourite =?= true'")
    fresh.pool.up()
    gate = fresh.gated()
    texts = ("", "priority = -1", "priority = 5\nrequest_memory = 7", "", "priority = 9", "+Favourite = true")
    jobs = [fresh.submit(f"executable = /bin/true\n{text}") for text in texts]
    fresh.let_go()
    fresh.finish(jobs[1])
    assert started_order(fresh) == [gate, *(jobs[index] for index in (5, 4, 2, 0, 3, 1))]


def test_a_claim_is_reused_past_jobs_that_cannot_match(condor):
    never = condor.submit("executable = /bin/true\nrequirements = false\npriority = 10")
    unsupported = condor.submit(
        "executable = /bin/true\n+EncryptExecuteDirectory = true\n+Requirements = true"
    )
    before = condor.data("Negotiator", "matchCount", int)[0]
    for job in condor.submit_all("executable = /bin/true\nqueue 40"):
        condor.finish(job)
    assert 1 <= condor.data("Negotiator", "matchCount", int)[0] - before <= 8
    assert [job["JobStatus"] for job in condor.queue(never, unsupported)] == [1, 1]
    assert condor.call(matchmaking.Negotiate(), "Negotiator").offered == 0


def test_a_reused_claim_asks_again_for_a_job_of_another_shape(condor):
    jobs = condor.submit_all("executable = /bin/true\nrequest_cpus = 4\nrequirements = ProcId != 5\nqueue 8")
    for job in (*jobs[:5], *jobs[6:]):
        condor.finish(job)
    assert condor.types(jobs[5]) == ["Submit"]


def test_a_reused_claim_asks_again_where_a_shape_cannot_show_the_difference(condor):
    jobs = condor.submit_all(
        'executable = /bin/true\nrequest_cpus = 4\nrequirements = eval("ProcId") < 5\nqueue 6'
    )
    condor.finish(jobs[4])
    condor.finish(condor.submit("executable = /bin/true\nrequest_cpus = 4"))
    assert condor.types(jobs[5]) == ["Submit"]


def test_a_claim_judges_plain_jobs_once_for_their_shape(condor):
    job, slot = condor.finish(condor.submit("executable = /bin/true")), condor.slots()["slot1"]
    assert Claim("one", "", slot, Charge.of(job, slot)).judges_by_shape(job)
    slot.update(ad("Start = time() < 5; Requirements = Start"))
    assert not Claim("one", "", slot, Charge.of(job, slot)).judges_by_shape(job)


def test_the_shortest_job_has_its_start_told_before_its_end(condor):
    for job in condor.submit_all("executable = /bin/true\nqueue 10"):
        assert condor.finish(job)["NumJobStarts"] == 1
        assert condor.types(job) == ["Submit", "Execute", "Terminated"]


def test_a_reused_claim_gives_way_to_a_more_urgent_job(condor):
    running = condor.gated(text="request_cpus = 4")
    same = condor.submit("executable = /bin/true\nrequest_cpus = 4")
    urgent = condor.submit("executable = /bin/true\npriority = 1")
    condor.let_go()
    condor.finish(same)
    assert started_order(condor)[-3:] == [running, urgent, same]


def test_a_requirement_on_the_clock_comes_true_by_itself(condor):
    job = condor.finish(condor.submit("executable = /bin/true\nrequirements = time() > QDate"))
    assert job["JobStartDate"] > job["QDate"]


def test_a_match_is_only_advice(condor):
    name = condor.slots()["slot1"]["Name"]
    job = ad("RequestCpus = 3; Requirements = true")
    slot = condor.call(claims.RequestClaim("one", name, job), "Startd").slot
    assert (slot["Cpus"], slot["DynamicSlot"]) == (3, True)
    assert condor.call(claims.RequestClaim("one", name, job), "Startd").slot == slot
    for refused in (
        claims.RequestClaim("two", name, job),
        claims.RequestClaim("two", name, ad("Requirements = false")),
        claims.RequestClaim("two", "slot9@nowhere", job),
    ):
        with pytest.raises(ClaimRefused):
            condor.call(refused, "Startd")
    assert [slot.parsed()["Cpus"] for slot in condor.data("Startd", "slot", Ad)] == [1, 3]
    condor.call(claims.ReleaseClaim("one"), "Startd")
    with pytest.raises(ClaimRefused, match="released"):
        condor.call(creation(StartJob(ad('Cmd = "/bin/true"'), claim_id="one")), "Startd")


def test_a_starter_runs_a_job_for_any_client(condor):
    starter = condor.call(creation(), "Startd").locator.handles[0]
    assert condor.call(GetStatus(), starter).phase is Phase.IDLE
    job = ad('Cmd = "/bin/cp"; TransferExecutable = false; Args = "a b"')
    with pytest.raises(InvalidJob, match="not a name inside"):
        condor.call(StartJob(job, inputs=(FileInfo("../a", data=b""),)), starter)
    condor.call(StartJob(job, inputs=(FileInfo("a", data=b"copied"),)), starter)
    outcome = eventually(lambda: condor.call(GetStatus(), starter).outcome)
    assert (outcome.ending, outcome.update["ExitCode"]) == (Ending.EXITED, 0)
    assert condor.call(ReadFile("b"), starter).data == b"copied"
    with pytest.raises(WrongState):
        condor.call(StartJob(job), starter)
    condor.call(ogsi.Destroy(), starter)
    eventually(lambda: not any(condor.pool.scratch.iterdir()))


def test_a_shadow_made_with_no_parameters_waits_for_its_job(condor):
    created = condor.call(creation(), "ShadowFactory")
    shadow = created.locator.handles[0]
    assert created.current_termination_time.before < float("inf")
    assert condor.data(shadow, "phase", Phase) == [Phase.IDLE]
    with pytest.raises(InvalidJob):
        condor.call(AssignJob("a", ClassAd(), shadow, shadow, "c"), shadow)
    condor.call(ogsi.Destroy(), shadow)
    eventually(lambda: condor.data("ShadowFactory", "shadowCount", int) == [0])


def test_ads_are_replaced_queried_invalidated_and_expire(condor):
    def advertise(*texts, lifetime=None):
        ads = tuple(Ad(text=ad(f'MyType = "Disk"; {text}')) for text in texts)
        condor.call(matchmaking.Advertise(ads, lifetime), "Collector")

    def sizes(**options):
        page = condor.call(matchmaking.QueryAds("disk", **options), "Collector")
        return [found["Size"] for found in page.parsed()], page.next

    generation = condor.call(matchmaking.WaitForAds(0), "Collector").generation
    advertise('Name = "b"; Size = 0', 'Name = "a"; Size = 1', 'Name = "c"; Size = 3')
    advertise('Name = "B"; Size = 2')
    assert condor.call(matchmaking.WaitForAds(generation, 30), "Collector").generation != generation
    with pytest.raises(InvalidRequest, match="MyType and Name"):
        advertise('Name = "d"; Size = 4', "Size = 5")
    first, cursor = sizes(limit=2)
    assert (first, sizes(cursor=cursor), sizes(constraint="Size > 1")[0]) == ([1, 2], ([3], None), [2, 3])
    assert condor.call(matchmaking.InvalidateAds("Disk", constraint="Size < 3"), "Collector").count == 2
    advertise('Name = "c"; Size = 4', lifetime=1)
    eventually(lambda: sizes() == ([], None))


def test_ads_are_service_data_and_group_entries(condor):
    member = ogsi.Locator(("gsh://elsewhere/Disk",))
    content = ogsi.Extensibility(AnyElement.of(Ad(text=ad('MyType = "Disk"; Name = "added"'))))
    entry = condor.call(ogsi.Add(member, content), "Collector").service_locator.handles[0]
    entries = [one.decode(ogsi.Entry) for one in condor.pool.client.service_data("Collector", OGSI["entry"])]
    members = {one.member_service_locator.handles[0].rpartition("/")[2] for one in entries}
    assert members == {"Disk", "Scheduler", "Startd"}
    condor.call(ogsi.Destroy(), entry)
    assert [one.parsed()["MyType"] for one in condor.data("Collector", "ad", Ad)] == ["Machine", "Scheduler"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("cpus = 0", "startd.cpus: must be from 1"),
        ("start = 'a &&'", "startd.start: "),
        ("resources = {Memory = 1}", "Memory is a resource already"),
        ("scratch = 'tmp'", "absolute path"),
    ],
)
def test_a_bad_setting_names_its_line(pool, setting, cause):
    pool.configure(f"[startd]\n{setting}")
    error = pool.cli("up", "--detach", expect=2).stderr
    assert "config.toml:2: " in error
    assert cause in error
