"""What generated clients depend on: names, the WSDL's shape and the form of messages."""

import re
import subprocess
import sys

import pytest
import zeep

from tests.birdbath.support import expression, items, ok, refused, struct, values
from tests.container.wire import Wire, envelope
from tests.pool import ROOT, eventually


def post(pool, body, path="/birdbath/schedd", **headers):
    headers = {"Content-Type": "text/xml", "SOAPAction": '""', **headers}
    return Wire(pool).http("POST", path, envelope(body).encode(), headers)


@pytest.mark.parametrize(("daemon", "operations"), [("schedd", 23), ("collector", 10)])
def test_the_wsdl_has_the_api_and_nothing_of_the_containers(engine_pool, daemon, operations):
    root = Wire(engine_pool).http("GET", f"/birdbath/{daemon}?wsdl", headers={"Authorization": None}).root
    name = f"condor{daemon.title()}"
    named = [root.find(f"{{*}}{part}").get("name") for part in ("portType", "binding", "service")]
    assert named == [f"{name}PortType", name, name]
    assert len(root.findall("{*}portType/{*}operation")) == operations
    assert {one.get("soapAction") for one in root.iterfind("{*}binding/*/{*}operation")} == {""}
    assert root.find(".//{*}fault") is None
    assert [one.get("namespace") for one in root.iter("{*}import")] == ["urn:condor"]
    assert root.find(".//{*}address").get("location") == f"{engine_pool.url}/birdbath/{daemon}"


def test_only_the_wrapper_is_qualified_and_a_null_transaction_has_three_spellings(engine_pool):
    for null in (
        '<transaction xsi:type="c:Transaction" xsi:nil="true"/>',
        "<transaction><id>0</id><duration>0</duration></transaction>",
        "",
    ):
        body = f'<c:getJobAds xmlns:c="urn:condor">{null}<constraint>FALSE</constraint></c:getJobAds>'
        reply = post(engine_pool, body)
        assert [element.tag for element in reply.payload.iter()] == [
            "{urn:condor}getJobAdsResponse",
            *("response", "status", "code", "message", "classAdArray"),
        ]
        assert reply.texts("code") == ["SUCCESS"]


def test_a_request_against_the_schema_fails_in_band_and_one_with_no_credential_is_challenged(engine_pool):
    body = '<c:beginTransaction xmlns:c="urn:condor"><duration>soon</duration></c:beginTransaction>'
    reply = post(engine_pool, body)
    assert (reply.status, reply.texts("code")) == (200, ["FAIL"])
    assert "beginTransaction/duration breaks its schema" in reply.texts("message")[0]
    assert post(engine_pool, body, Authorization=None).status == 401
    assert post(engine_pool, body, "/birdbath/startd").status == 404
    assert "has no operation" in post(engine_pool, body, "/birdbath/collector").reason


def test_versions_have_the_form_that_clients_parse(schedd, collector):
    for daemon in schedd, collector:
        version, platform = ok(daemon.getVersionString()).message, ok(daemon.getPlatformString()).message
        assert re.fullmatch(r"\$CondorVersion: 8\.6\.13 \w+ \d+ \d+ BuildID: gridcontainer-\S+ \$", version)
        assert re.fullmatch(r"\$CondorPlatform: \w+-\w+ \$", platform)


def test_each_type_of_attribute_comes_back_as_it_went(open_collector):
    sent = {
        "Quoted": ("STRING-ATTR", 'x"; Admin = true; y = "<&>\\ é\r\n\\'),
        "Count": ("INTEGER-ATTR", "-9000000000"),
        "Half": ("FLOAT-ATTR", "0.500000"),
        "Tiny": ("FLOAT-ATTR", "1e-09"),
        "Flag": ("BOOLEAN-ATTR", "TRUE"),
        "Rule": expression(r'regexp("a\.b",Quoted) && Count > 2'),
    }
    hidden = {"ClaimId": "secret", "Nothing": ("UNDEFINED-ATTR", ""), "Broken": ("ERROR-ATTR", "error")}
    ok(open_collector.insertAd("STORAGE-AD-TYPE", struct(Name="types", **sent, **hidden)))
    (ad,) = open_collector.queryStorageAds('Name == "types" && Nothing =?= UNDEFINED && isError(Broken)')
    got = {attr.name: (attr.type, attr.value) for attr in ad.item}
    assert list(got)[:3] == ["MyType", "TargetType", "ServerTime"]
    assert {name: got[name] for name in sent} == sent
    assert got.keys().isdisjoint({*hidden, "Admin"})


def test_each_query_gives_the_ads_of_its_type(open_collector):
    kinds = {"Master": "DaemonMaster", "Submittor": "Submitter", "License": "License", "Storage": "Storage"}
    # HTCondor drops a submitter's or a licence's ad that has no address.
    ad = struct(MyType="Mine", Machine="kinds", MyAddress="<127.0.0.1:1>")
    for kind in (*kinds, "Generic"):
        ok(open_collector.insertAd(f"{kind.upper()}-AD-TYPE", ad))

    def types(kind, constraint='Name == "kinds"'):
        return {values(ad)["MyType"] for ad in open_collector[f"query{kind}Ads"](constraint) or ()}

    assert {kind: types(kind) for kind in kinds} == {kind: {my_type} for kind, my_type in kinds.items()}
    assert types("Any") == {*kinds.values(), "Mine"}
    assert eventually(lambda: types("Startd", None)) == {"Machine"}
    assert eventually(lambda: types("Schedd", "")) == {"Scheduler"}


def test_a_bad_ad_or_constraint_is_named(schedd, collector):
    assert "Name" in refused(collector.insertAd("LICENSE-AD-TYPE", struct(Seats="many")))
    bad = struct(Name="bad", Rule=expression("1 +"))
    assert "attribute Rule" in refused(collector.insertAd("LICENSE-AD-TYPE", bad))
    assert not collector.queryLicenseAds('Name == "bad"')
    assert "constraint" in refused(schedd.getJobAds(None, "1 +"))
    with pytest.raises(zeep.exceptions.Fault, match="constraint"):  # This reply has no status.
        collector.queryAnyAds("1 +")


def test_the_files_that_an_ad_needs_are_discovered(schedd):
    ad = struct(Cmd="/home/u/run.sh", In="in", TransferInput="a b, c,https://example.org/d,c")
    assert items(ok(schedd.discoverJobRequirements(ad)).requirements) == ["a b", "c", "in", "/home/u/run.sh"]
    ad = struct(Cmd="/bin/true", In="/dev/null", TransferExecutable=("BOOLEAN-ATTR", "FALSE"))
    assert items(ok(schedd.discoverJobRequirements(ad)).requirements) == []


def test_the_example_runs(engine_pool):
    environment = {"GRIDCONTAINER_URL": engine_pool.url, "GRIDCONTAINER_TOKEN": engine_pool.token}
    command = [sys.executable, ROOT / "examples/clients/zeep/birdbath.py"]
    assert subprocess.check_output(command, env=environment, text=True, timeout=90).endswith("\n42\n")
