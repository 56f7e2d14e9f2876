"""The embedded Collector as a WS-Resource."""

from gridcondor.messages.common import CONDOR
from tests.container.ports.test_wsrf_groups import add, entry_path
from tests.container.ports.test_wsrf_lifetime import DESTROY
from tests.container.ports.test_wsrf_properties import CLASSAD, get, query
from tests.container.wire import Wire
from tests.contract.test_properties import selected
from tests.pool import eventually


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
