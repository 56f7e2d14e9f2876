"""What trips up the users of other SOAP products, tried on the pool with stock zeep or plain HTTP.

The cases that other tests already cover in full:

    Addressing headers sent twice
        tests/container/soap/test_addressing.py::test_zeep_with_its_plug_in_twice
        tests/container/soap/test_addressing.py::test_headers_that_cannot_be_honoured
    No addressing headers, and an empty SOAPAction
        tests/container/soap/test_envelope.py::test_the_body_element_chooses_the_operation
    The WSDL fetched under two host names, or through a proxy
        tests/container/server/test_routes.py::test_addresses_follow_each_request
        tests/container/server/test_routes.py::test_a_public_url_overrides_the_host_and_forced_soap_ignores_it
    Stubs generated with no network
        tests/container/soap/test_wsdl.py::test_every_import_is_served_and_zeep_has_no_complaint
        tests/interop/test_stubs.py::test_zeep, and the same for each other generator
    A submission sent again, after a lost reply or a restart
        tests/contract/test_transactions.py::test_one_submission_id_gives_one_set_of_jobs
        tests/contract/test_restart.py::test_what_was_acknowledged_survives_a_kill
"""

import time

import pytest
import zeep
from zeep.wsa import WsAddressingPlugin

from gridcondor.messages.common import CONDOR
from gridcontainer.messages.wsa import ANONYMOUS
from gridcontainer.messages.wsn import SIMPLE
from tests.container.ports.test_lifetime import SPELLINGS
from tests.container.wire import SOAP_11, SOAP_12, Wire, from_now, seconds
from tests.pool import eventually
from tests.security.signing import SigningSite

FAILS = "executable = /bin/sh\narguments = \"-c 'exit 3'\"\nqueue"


@pytest.fixture(scope="module")
def wire(shared_pool):
    return Wire(shared_pool)


@pytest.fixture(scope="module")
def scheduler(wire):
    return wire.zeep("Scheduler")


def subscribe(more=""):
    consumer = f"<wsnt:ConsumerReference><wsa:Address>{ANONYMOUS}</wsa:Address></wsnt:ConsumerReference>"
    return f"<wsnt:Subscribe>{consumer}{more}</wsnt:Subscribe>"


def path_in(reply):
    return reply.texts("Address")[0].partition("/services/")[2]


def test_the_address_of_an_endpoint_reference_is_enough(wire):
    first, second = (wire.send(subscribe(), "Scheduler") for _ in range(2))
    assert first.texts("ReferenceParameters") == []
    assert wire.send("<wsnt:Unsubscribe/>", path_in(first)).status == 200
    assert (wire.exists(path_in(first)), wire.exists(path_in(second))) == (False, True)


@pytest.mark.parametrize("version", [SOAP_11, SOAP_12])
def test_no_reply_demands_that_a_header_be_understood(wire, version):
    headers = "<wsa:Action>urn:example:any</wsa:Action><wsa:MessageID>urn:example:1</wsa:MessageID>"
    for body in subscribe(), "<wsrf-rl:Destroy/>", "<ogsi:destroy/>":
        reply = wire.send(body, "Scheduler", headers, version)
        assert reply.texts("RelatesTo") == ["urn:example:1"]
        assert b"mustUnderstand" not in reply.body


def test_a_notification_makes_sense_without_its_topic(wire, scheduler):
    point = wire.zeep("PullPointFactory").service.CreatePullPoint().Address
    topic = scheduler.get_element("{http://docs.oasis-open.org/wsn/b-2}TopicExpression")
    wanted = zeep.xsd.AnyObject(topic, topic("condor:Job", Dialect=SIMPLE))
    scheduler.service.Subscribe({"Address": point}, {"_value_1": [wanted]})
    (job_id,) = scheduler.service.submit(FAILS).jobId
    service, declared, events = wire.zeep(point).service, scheduler.get_element(CONDOR["JobEvent"].tag), []

    def ended():
        payloads = [message.Message._value_1 for message in service.GetMessages()]
        events.extend(declared.parse(payload, scheduler.wsdl.types) for payload in payloads)
        return events and events[-1].type == "Terminated"

    eventually(ended)
    assert [(event.jobId, event.type, event.exitCode) for event in events] == [
        (job_id, "Submit", None),
        (job_id, "Execute", None),
        (job_id, "Terminated", 3),
    ]


def test_a_signing_client_is_shown_its_fault(pool, tmp_path):
    """zeep verifies an answer before it looks for a fault, so an unsigned one would crash it."""
    site = SigningSite(pool, tmp_path)
    for credential, cause in (site.alice, "99.0"), (site.grid.proxy(site.alice, -10), "expired at"):
        client = site.zeep("Scheduler", wsse=site.example_signer(credential), plugins=[WsAddressingPlugin()])
        with pytest.raises(zeep.exceptions.Fault, match=cause):
            client.service.waitForJob("99.0", 0)


def timed_requests(wire, content, attributes=""):
    """Each WSRF and WS-Notification request that takes a termination time. With no content, it is absent."""

    def element(name):
        return "" if content is None else f"<{name}{attributes}>{content}</{name}>"

    subscription = path_in(wire.send(subscribe(), "Scheduler"))
    member = (
        "<wsrf-sg:MemberEPR><wsa:Address>urn:example:x</wsa:Address></wsrf-sg:MemberEPR><wsrf-sg:Content/>"
    )
    requested = element("wsrf-rl:RequestedTerminationTime")
    return [
        wire.send(subscribe(element("wsnt:InitialTerminationTime")), "Scheduler"),
        wire.send(f"<wsnt:Renew>{element('wsnt:TerminationTime')}</wsnt:Renew>", subscription),
        wire.send(f"<wsrf-rl:SetTerminationTime>{requested}</wsrf-rl:SetTerminationTime>", subscription),
        wire.send(
            f"<wsrf-sg:Add>{member}{element('wsrf-sg:InitialTerminationTime')}</wsrf-sg:Add>", "Registry"
        ),
    ]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_any_spelling_of_a_termination_time_is_granted_in_utc(wire, spelling):
    text, expected = SPELLINGS[spelling](from_now(7200))
    for reply in timed_requests(wire, text):
        (granted,) = reply.texts("TerminationTime") + reply.texts("NewTerminationTime")
        assert seconds(granted) == expected
        assert seconds(reply.texts("CurrentTime")[0]) == pytest.approx(time.time(), abs=20)


@pytest.mark.parametrize("arguments", [("", ' xsi:nil="true"'), (None,)], ids=["nil", "absent"])
def test_a_termination_time_may_be_nil_or_absent(wire, arguments):
    for reply in timed_requests(wire, *arguments):
        assert reply.status == 200, reply.reason
        assert seconds(reply.texts("CurrentTime")[0]) == pytest.approx(time.time(), abs=20)


def test_a_past_termination_time_gets_each_standards_fault(wire):
    assert [reply.fault for reply in timed_requests(wire, "2001-01-01T00:00:00Z")] == [
        "UnacceptableInitialTerminationTimeFault",
        "UnacceptableTerminationTimeFault",
        "TerminationTimeChangeRejectedFault",
        "AddRefusedFault",
    ]


def test_a_new_client_learns_at_once_how_a_job_ended(wire, scheduler):
    (job_id,) = scheduler.service.submit(FAILS).jobId
    scheduler.service.waitForJob(job_id, 30)
    state = wire.zeep("Scheduler").service.waitForJob(job_id, 0)
    assert (state.state, state.exitCode) == ("Completed", 3)
