"""Operations of an authored service: their values, faults, levels and rollback."""

from decimal import Decimal

import pytest
from lxml import etree
from spyne import AnyXml, Unicode, rpc

from gridcontainer import ServiceFault
from gridcontainer.authoring import GridService
from tests.authoring.library import Library
from tests.authoring.support import fault, send

XSD = 'xmlns:xsd="http://www.w3.org/2001/XMLSchema"'


def test_each_way_of_declaring_an_operation(library):
    assert library.shelve({"title": "Flatland", "isbn": "1", "genre": "science", "authors": ["A", "B"]}) == 1
    assert library.service_data("books") == [
        {"isbn": "1", "title": "Flatland", "genre": "science", "authors": ["A", "B"]}
    ]
    assert library.echo(unit="kg")["unit"] == "kg"
    assert library.stats() == {"books": 1}
    assert library.listTitles() == ["Flatland"]
    assert (library.total(), library.total([1, 2]), library.total([1], 0)) == (10, 13, 1)
    assert library.fine(Decimal("1.5"))["total"] == Decimal("1.5")


@pytest.mark.parametrize(
    ("name", "sent", "answered"),
    [
        ("flag", " true ", "true"),
        ("ratio", "-INF", "-INF"),
        ("ratio", "1e-7", "1e-07"),
        ("price", "0.00000001", "0.00000001"),
        ("moment", "2031-02-03T04:05:06-03:30", "2031-02-03T04:05:06-03:30"),
        ("moment", "2031-02-03T04:05:06.5Z", "2031-02-03T04:05:06.500000+00:00"),
        ("day", "2031-02-03", "2031-02-03"),
        ("blob", "AAEC\n/w==", "AAEC/w=="),
        ("blob", "", ""),
        ("digest", "00FF", "00ff"),
        ("hour", "04:05:06+01:00", "04:05:06+01:00"),
        ("span", "-P1DT1M3.05S", "-P1DT63.050000S"),
        ("key", "12345678-1234-5678-1234-567812345678", "12345678-1234-5678-1234-567812345678"),
        (
            "text",
            " a&lt;&amp;&#13;\n☃ urn:gridcontainer:this-service ",
            " a<&\r\n☃ urn:gridcontainer:this-service ",
        ),
        ("text", "", ""),
    ],
)
def test_a_value_comes_back_as_it_went(shared, library, name, sent, answered):
    reply = send(shared, library, f'<s:echo><s:{name} xsi:nil="false">{sent}</s:{name}></s:echo>', Library)
    assert reply.texts(name) == [answered]


def test_an_element_goes_inside_a_parameter_that_takes_any_xml(sandbox):
    class Reader(GridService):
        @rpc(AnyXml, _returns=Unicode)
        def root(self, document):
            return document.tag

    reader, document = sandbox.deploy(Reader).create(), etree.fromstring("<a><b/></a>")
    assert (reader.root(document), reader.root(document=document)) == ("a", "a")


def test_a_subtype_keeps_its_fields_in_the_state(shared, library):
    title = f'<s:title xsi:type="xsd:string" {XSD}>World</s:title>'
    atlas = f'<s:book xsi:type="s:Atlas">{title}<s:maps>9</s:maps></s:book>'
    send(shared, library, f"<s:shelve>{atlas}</s:shelve>", Library)
    library.shelve({"title": "Another"})
    assert [book.get("maps") for book in library.service_data("books")] == [9, None]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("<s:fine/>", "Missing child element"),
        ('<s:fine><s:amount xsi:nil="true"/></s:fine>', "not 'nillable'"),
        ("<s:fine><s:amount>many</s:amount></s:fine>", "library:fine/amount breaks its schema"),
        ("<s:echo><s:moment>12031-02-03T04:05:06</s:moment></s:echo>", "a value in echo cannot be used"),
        ("<s:echo><s:blob>AA-_EC</s:blob></s:echo>", "Only base64 data"),
    ],
)
def test_a_bad_request_is_refused_before_the_code_runs(shared, library, body, cause):
    reply = send(shared, library, body, Library)
    assert (reply.fault, reply.code) == ("invalidRequestFault", "Client")
    assert cause in reply.reason


@pytest.mark.parametrize(
    ("trouble", "name", "cause"),
    [
        ("overdue", "Overdue", "bring it back"),
        ("undeclared", "Fault", "come back tomorrow"),
        ("spyne", "InvalidRequest", "no such book"),
        ("bug", "Fault", r"lend failed \(KeyError\); the container's log has the details$"),
        ("exit", "Fault", "SystemExit"),
        ("typo", "Fault", "AttributeError"),
        ("misfit", "Fault", "fines does not fit its type; the container's log"),
        ("none", "Fault", "name has no values"),
        ("letters", "Fault", "tags must be a list"),
        ("key", "Fault", "Address has no field 'postcod'"),
        ("huge", "Fault", "visits does not fit its type"),
        ("control", "Fault", "name does not fit its type"),
    ],
)
def test_a_failure_is_a_fault_and_takes_back_state_and_publications(shared, library, trouble, name, cause):
    news = shared.capture(library, "shelved", "name")
    with fault(name, cause):
        library.lend(trouble)
    assert library.service_data("name") == "Branch"
    library.shelve({"title": "Sent"})
    assert [one.value["title"] for one in news.pull()] == ["Sent"]


def test_the_log_has_the_traceback_that_the_caller_is_spared(library, caplog):
    with fault("Fault") as caught:
        library.lend("bug")
    assert "a secret" not in str(caught.value)
    assert 'raise KeyError("a secret")' in caplog.text


def test_a_declared_fault_arrives_typed(shared, library):
    reply = send(shared, library, "<s:lend><s:trouble>overdue</s:trouble></s:lend>", Library)
    assert (reply.fault, reply.code) == ("overdueFault", "Client")
    assert (reply.texts("string"), reply.texts("days")) == (["late", "<&>"], ["3"])


def test_creation_takes_parameters_by_either_operation_and_may_refuse(shared):
    libraries, address = shared.libraries, {"lines": ["1 High St"], "postcode": "AB1"}
    assert libraries.create("East", address).service_data("address") == address
    made = libraries.createLibrary(name="West")
    assert made["endpoint"]["Address"] == made["url"]
    assert shared.connect(made["handle"]).service_data("name") == "West"

    count = shared.connect("Master").listDeployments
    before = [one["instances"] for one in count() if one["name"] == "LibraryFactory"]
    for create in libraries.create, libraries.createLibrary:
        with fault("Refused", "no such branch") as caught:
            create(name="Closed")
        assert caught.value.detail["reasons"] == ["closed"]
    assert [one["instances"] for one in count() if one["name"] == "LibraryFactory"] == before


def test_each_operation_needs_its_level(shared, library):
    reader = shared.connect(library.handle, levels=["read"])
    assert (reader.count(), reader.stats(), reader.service_data("name")) == (0, {"books": 0}, "Branch")
    for refused in (
        lambda: reader.shelve({"title": "No"}),
        lambda: reader.set_service_data(name="No"),
        reader.destroy,
        shared.connect("LibraryFactory", levels=["read"]).create,
        lambda: shared.connect(library.handle, caller="ada").fine(1),
    ):
        with fault("NotAuthorized"):
            refused()
    assert (
        shared.connect(library.handle, caller="ada", levels=["read", "administrator"]).fine(1)["by"]
        == "ada@localhost"
    )
    with fault("Fault", "peek requires only the read level"):
        reader.peek()
    assert library.service_data("name") == "Branch"


def test_one_user_cannot_make_every_instance(shared):
    shared.configure('[quotas.users."greedy@*"]\ninstances = 1')
    factory = shared.connect("LibraryFactory", caller="greedy")
    factory.create()
    with pytest.raises(ServiceFault, match="limit of 1 instances of Library for one user"):
        factory.create()
