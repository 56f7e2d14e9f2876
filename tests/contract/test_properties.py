"""The Scheduler as a WS-Resource."""

from gridcondor.messages.common import CONDOR, Ad, job_id_of
from gridcontainer.queries import XPATH
from gridcontainer.soap import AnyElement, QName
from tests.container.ports.test_wsrf_properties import CLASSAD, DOCUMENT, get, query
from tests.container.wire import Wire

HELD = "executable = /bin/true\nhold = true\n"


def selected(reply):
    return [AnyElement.from_element(ad).decode(Ad).parsed() for ad in reply.payload if len(ad)]


def test_a_constraint_selects_jobs(condor):
    wire = Wire(condor.pool)
    _, large = condor.submit(HELD), condor.submit(HELD + "request_memory = 2048")
    xpath = "condor:job[condor:attribute[condor:name = 'RequestMemory' and condor:value > 2000]]"
    constraints = "JobStatus == 5 &amp;&amp; RequestMemory > 2000", "RequestMemory > 1000 * totalHeldJobs"
    for body in query(xpath), *(query(text, CLASSAD) for text in constraints):
        assert list(map(job_id_of, selected(wire.send(body, "Scheduler")))) == [large]
    assert wire.send(get("condor:JobEvent"), "Scheduler").texts("jobId") == [large]
    assert wire.send(query("size(job) == totalHeldJobs", CLASSAD), "Scheduler").payload.text == "true"


def test_a_long_queue_is_left_out_unless_it_is_what_was_asked_for(condor):
    wire = Wire(condor.pool)
    condor.submit_all(HELD + "queue 2001")
    (document,) = wire.send(DOCUMENT, "Scheduler").payload
    assert QName.from_text(document.get("omitted"), document.nsmap) == CONDOR["job"]
    assert (document.findtext("{*}totalHeldJobs"), document.find("{*}job")) == ("2001", None)
    for text, dialect in [
        ("totalHeldJobs", CLASSAD),
        ("string(/*/condor:totalHeldJobs)", XPATH),
        ("string(//*[local-name() = 'totalHeldJobs'])", XPATH),
    ]:
        assert wire.send(query(text, dialect), "Scheduler").payload.text == "2001"
    last = selected(wire.send(query("ProcId > 1998", CLASSAD), "Scheduler"))
    assert [ad["ProcId"] for ad in last] == [1999, 2000]
    for body, fault in [
        (query("JobStatus == 5", CLASSAD), "QueryEvaluationErrorFault"),
        (query("ProcId > totalIdleJobs", CLASSAD), "QueryEvaluationErrorFault"),
        (query("count(//condor:attribute)"), "QueryEvaluationErrorFault"),
        (get("condor:job"), "BaseFault"),
    ]:
        reply = wire.send(body, "Scheduler")
        assert reply.fault == fault
        assert reply.reason.endswith("page through them with queryJobs")
