"""The standard ports and stock clients, on a service that knows of neither."""

import pytest
import zeep

from tests.authoring.library import Library
from tests.authoring.support import fault, send, wire_to


def test_service_data_is_one_set_in_both_dialects_and_state_is_in_neither(shared, library):
    news = shared.capture(library, "name", "tags")
    library.set_service_data(tags=["a", "b"])
    change = "<wsrf-rp:Update><s:name>Central</s:name></wsrf-rp:Update>"
    send(
        shared,
        library,
        f"<wsrf-rp:UpdateResourceProperties>{change}</wsrf-rp:UpdateResourceProperties>",
        Library,
    )
    document = send(
        shared, library, "<wsrf-rp:GetResourceProperty>s:tags</wsrf-rp:GetResourceProperty>", Library
    )
    assert document.texts("tags") == ["a", "b"]
    everything = library.service_data()
    assert (everything["name"], everything["address"], "fines" in everything) == ("Central", None, False)
    assert [one.topic.partition(":")[2] for one in news.pull()] == ["tags", "name"]

    xpath = 'Dialect="http://www.w3.org/TR/1999/REC-xpath-19991116"'
    query = f"<wsrf-rp:QueryExpression {xpath}>/*/s:tags[2]</wsrf-rp:QueryExpression>"
    found = send(
        shared,
        library,
        f"<wsrf-rp:QueryResourceProperties>{query}</wsrf-rp:QueryResourceProperties>",
        Library,
    )
    assert found.texts("tags") == ["b"]


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"books": [{"title": "x"}]}, "ModifiabilityViolation"),
        ({"name": "x" * 21}, "TypeViolation"),
        ({"name": None}, "CardinalityViolation"),
        ({"tags": list("abcd")}, "CardinalityViolation"),
    ],
)
def test_a_client_can_set_only_what_the_declaration_allows(library, change, name):
    with fault(name):
        library.set_service_data(**change)
    assert (library.service_data("name"), library.service_data("tags")) == ("Branch", [])


def test_it_is_listed_leased_and_destroyed_like_any_other(shared, library):
    listed = shared.connect("Registry").listServices()["service"]
    assert library.handle in [one["handle"] for one in listed]
    granted = library.SetTerminationTime(RequestedLifetimeDuration="P1D")
    assert (granted["NewTerminationTime"] - granted["CurrentTime"]).total_seconds() == pytest.approx(
        3600, abs=5
    )
    library.DestroyResource()
    with fault("ServiceHasTerminated"):
        library.count()


def test_services_share_a_model_whether_or_not_it_names_a_namespace(shared):
    depot = shared.connect("DepotFactory").create()
    values = {"address": {"lines": ["Dock 1"], "postcode": None}, "newest": {"title": "Tides"}}
    depot.set_service_data(**values)
    assert depot.service_data("address") == values["address"]
    assert depot.service_data("newest")["title"] == "Tides"


def test_stock_zeep(shared):
    wire = wire_to(shared)
    made = wire.zeep("LibraryFactory").service.createLibrary(name="Zeep")
    client = wire.zeep(made.url)
    assert client.service.shelve({"title": "SOAP", "genre": "fiction"}) == 1
    with pytest.raises(zeep.exceptions.Fault) as caught:
        client.service.lend("overdue")
    (detail,) = caught.value.detail
    assert client.get_element(detail.tag).parse(detail, client.wsdl.types).days == 3
