"""The pool's services as WS-Resources."""

from gridcondor.messages.common import CONDOR, Ad, job_id_of
from gridcondor.messages.scheduler import Submit
from gridcontainer.queries import XPATH
from gridcontainer.soap import AnyElement, QName
from tests.container.ports.test_wsrf_groups import add, entry_path
from tests.container.ports.test_wsrf_lifetime import DESTROY
from tests.container.ports.test_wsrf_properties import CLASSAD, DOCUMENT, get, query
from tests.container.wire import Wire
from tests.pool import eventually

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
    condor.call(Submit(HELD + "queue 2001"))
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


def test_the_collector_is_a_group_of_ads(condor):
    wire = Wire(condor.pool)

    def ad(text):
        return f'<classAd xmlns="{CONDOR.uri}"><text>{text}</text></classAd>'

    def names(constraint):
        return [ad["Name"] for ad in selected(wire.send(query(constraint, CLASSAD), "Collector"))]

    entry = entry_path(wire.send(add(content=ad('[MyType = "Printer"; Name = "p"; Trays = 2]')), "Collector"))
    assert names("Trays > 1") == ["p"]
    assert wire.send(get("wsrf-sg:MemberEPR"), entry).texts("Address") == ["urn:example:printer"]
    for content in "", ad("[Trays = 3]"):
        assert wire.send(add(content=content), "Collector").fault == "ContentCreationFailedFault"
    wire.send(DESTROY, entry)
    assert names("Trays > 1") == []
    assert eventually(lambda: names("Cpus > 1"))[0].startswith("slot1@")
    addresses = wire.send(query("wsrf-sg:Entry/wsrf-sg:MemberServiceEPR"), "Collector").texts("Address")
    assert f"{condor.pool.url}/services/Startd" in addresses
