from gridcondor.messages.scheduler import QueryHistory, WaitForJob
from tests.birdbath.support import (
    COMPLETED,
    HELD,
    IDLE,
    NEVER,
    expression,
    ok,
    refused,
    status,
    struct,
    values,
)
from tests.pool import eventually


def ended(pool, job):
    """Its ad, once the Scheduler has it in the history."""
    query = QueryHistory((f"{job[0]}.{job[1]}",))
    return eventually(lambda: pool.client.call("Scheduler", query).parsed(), timeout=90)[0]


def test_a_template_runs_as_given_and_the_job_stays_until_its_spool_is_closed(schedd, engine_pool):
    job = schedd.new_job(transaction := schedd.begin())
    ad = ok(
        schedd.createJobTemplate(*job, None, "VANILLA", "/bin/sh", "-c 'echo \"$0\" > made' 'a  b'")
    ).classAd
    assert status(schedd.submit(transaction, *job, ad)).message == "Success"
    ok(schedd.commitTransaction(transaction))
    ok(schedd.requestReschedule())
    assert ended(engine_pool, job)["ExitCode"] == 0
    assert schedd.read(job, "made") == b"a  b\n"
    assert (schedd.state(job), schedd.procs(job[0], "JobStatus == 4")) == (COMPLETED, [0])
    assert schedd.procs(job[0], "JobStatus != 4") == []
    ok(schedd.closeSpool(transaction := schedd.begin(), *job))
    assert (schedd.state(job), schedd.state(job, transaction)) == (COMPLETED, None)
    ok(schedd.commitTransaction(transaction))
    assert (schedd.state(job), schedd.procs(job[0])) == (None, [])
    refused(schedd.closeSpool(None, *job), "UNKNOWNJOB")


def test_the_other_ways_for_a_finished_job_to_leave(schedd, engine_pool):
    removed = schedd.add(transaction := schedd.begin())
    cluster = removed[0]
    unwanted = schedd.add(transaction, cluster, LeaveJobInQueue=expression("FALSE"))
    closed_early = schedd.add(transaction, cluster, JobStatus=("INTEGER-ATTR", HELD))
    last = schedd.add(transaction, cluster)
    ok(schedd.commitTransaction(transaction))
    ok(schedd.closeSpool(None, *closed_early))
    assert schedd.ad(closed_early)["FilesRetrieved"] == "TRUE"
    ok(schedd.release(closed_early))
    for job in removed, unwanted, closed_early, last:
        ended(engine_pool, job)
    assert schedd.procs(cluster) == [0, 3]
    assert "completed already" in refused(schedd.hold(removed))
    ok(schedd.remove(removed))
    assert schedd.procs(cluster) == [3]
    ok(schedd.removeCluster(None, cluster))
    refused(schedd.removeCluster(None, cluster), "UNKNOWNCLUSTER")


def test_steering_with_no_transaction_takes_effect_at_once(schedd, engine_pool):
    job = schedd.queue(requirements=NEVER)
    assert "not held" in refused(schedd.release(job))
    held = ok(schedd.holdJob(None, *job, 'said "stop"', True, False, False))
    assert held.message == "Success; email-user has no effect"
    assert 'said "stop"' in schedd.ad(job)["HoldReason"]
    assert engine_pool.client.call("Scheduler", WaitForJob(f"{job[0]}.0", 0)).state.value == "Held"
    refused(schedd.hold(job))
    ok(schedd.release(job))
    assert schedd.state(job) == IDLE
    listed = ok(schedd.getJobAds(None, "JobStatus == 1")).classAdArray.item
    assert [values(ad)["ClusterId"] for ad in listed] == [str(job[0])]
    ok(schedd.removeJob(None, *job, "not needed", False))
    assert "not needed" in ended(engine_pool, job)["RemoveReason"]
    for unknown in job, (job[0], 1), (-1, 0), (0, 0):
        refused(schedd.hold(unknown), "UNKNOWNJOB")


def test_a_string_cannot_add_attributes_and_an_ad_can_be_sent_again(schedd):
    text = 'x"\nEvil = true\nY = "\\'
    first = schedd.queue(cmd="/bin/echo", args="again", Out="out", Note=text)
    ad = schedd.finish(first)
    assert (ad["Note"], "Evil" in ad) == (text, False)
    second = schedd.new_job(transaction := schedd.begin())
    attributes = [attr for attr in schedd.getJobAd(None, *first).classAd.item if attr.value]
    ok(schedd.submit(transaction, *second, {"item": attributes}))
    ok(schedd.commitTransaction(transaction))
    assert schedd.finish(second)["ClusterId"] == str(second[0])
    assert schedd.read(second, "out") == b"again\n"


def test_what_cannot_run_is_refused_and_what_is_overridden_is_told(schedd):
    def template(universe="VANILLA", args="", requirements=""):
        return schedd.createJobTemplate(1, 0, "someone", universe, "/bin/true", args, requirements)

    assert "use VANILLA" in refused(template("STANDARD"))
    assert "never closed" in refused(template(args="'open"))
    assert "requirements" in refused(template(requirements="1 +"))
    job = schedd.new_job(transaction := schedd.begin())
    assert "needs Cmd" in refused(schedd.submit(transaction, *job, struct(Out="out")))
    assert "needs Cmd" in refused(schedd.submit(transaction, *job, None))
    assert "attribute name" in refused(schedd.submit(transaction, *job, struct(**{"a = 1; b": "x"})))
    schedd.send(transaction, job, "data", b"")
    ad = schedd.template(job, Owner="someone", Iwd="/tmp", ShouldTransferFiles="NO")
    remarks = ok(schedd.submit(transaction, *job, ad)).status.message.split("; ")
    assert [one.split()[0] for one in remarks] == ["Success", "Owner", "Iwd", "ShouldTransferFiles"]
    ok(schedd.commitTransaction(transaction))
    assert schedd.finish(job)["Owner"] != "someone"
