"""Signing in, finding services, and the page that any service gets."""

import os
import re
import subprocess
import sys

import pytest

import gridcontainer
from gridcontainer.messages.core import StartService, StopService
from gridcontainer.soap import parse_xml
from gridcontainer.soap.contracts import Contracts
from tests.network.support import Cluster
from tests.outside import need_module, need_program
from tests.pool import Pool, eventually

expect = need_module("playwright.sync_api").expect

MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script>'


@pytest.fixture
def counter(site):
    made = gridcontainer.connect("CounterFactory", home=site.home.path).create(start=40)
    made.name = made.handle.split("/", 3)[3]
    return made


def listed(page):
    return page.locator("main tbody a.name")


def value_of(page, term):
    return page.locator("dl > div").filter(has=page.get_by_text(term, exact=True)).locator("dd").first


def test_a_link_signs_in_once_and_a_token_can_be_pasted(site, tabs):
    link = site.cli("open", "Scheduler", "--print").stdout.strip()
    page = tabs(site, link, signed_in=False)
    expect(page.get_by_role("heading", level=1)).to_have_text("Scheduler")
    assert page.url == f"{site.url}/services/Scheduler"
    page.reload()
    expect(value_of(page, "engine")).to_have_text("embedded")

    second = tabs(site, link, signed_in=False)
    expect(second.get_by_role("alert")).to_have_text("This link has been used, or has expired.")
    second.get_by_label("Or paste a token").fill("wrong")
    second.keyboard.press("Enter")
    expect(second.get_by_role("alert")).to_contain_text("not this container's")
    second.get_by_label("Or paste a token").fill(token := site.user("eve@example.org", "read"))
    second.keyboard.press("Enter")
    expect(second.get_by_text("eve@example.org")).to_be_visible()
    assert token not in second.evaluate("JSON.stringify(localStorage)")
    (beside := second.context.new_page()).goto("/view/pool")
    beside.get_by_role("button", name="Sign out").click()
    expect(second.get_by_role("heading", level=1)).to_have_text("Sign in", timeout=5000)
    second.reload()
    expect(second.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_services_are_found_by_name_port_type_constraint_and_handle(site, tabs):
    page = tabs(site)
    page.keyboard.press("/")
    page.keyboard.type("COUNTER")
    expect(listed(page)).to_have_text(["CounterFactory"])
    made = gridcontainer.connect("CounterFactory", home=site.home.path).create(start=7777)
    name = made.handle.split("/", 3)[3]
    expect(listed(page)).to_have_text(["CounterFactory", name])
    page.get_by_label("Port type").select_option(label="Counter (1)")
    expect(listed(page)).to_have_text([name])

    page.goto("/")
    for constraint, found in ("value > 7000", [name]), ('engine == "embedded"', ["Scheduler"]), ("false", []):
        page.get_by_label("ClassAd constraint").fill(constraint)
        page.keyboard.press("Enter")
        expect(listed(page)).to_have_text(found)
    expect(page.get_by_text("No service here matches.")).to_be_visible()
    page.get_by_label("ClassAd constraint").fill("value >")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_be_visible()

    page.goto("/")
    page.get_by_label("Name or handle").fill(made.handle)
    page.locator(".notice a").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    made.destroy()
    expect(page.get_by_role("alert")).to_contain_text("has ended")
    page.go_back()
    expect(page.get_by_role("alert")).to_contain_text("has ended")


def test_a_third_partys_service_is_shown_live_and_can_be_called(site, tabs, counter):
    page = tabs(site, f"/services/{counter.name}")
    expect(value_of(page, "Handle")).to_contain_text(counter.handle)
    expect(value_of(page, "Lifetime")).to_contain_text(re.compile(r"in (1 h 0|59) min"))
    expect(value_of(page, "Factory")).to_have_text("CounterFactory")
    expect(value_of(page, "value")).to_have_text("40")
    counter.add(2)
    expect(value_of(page, "value")).to_have_text("42", timeout=10_000)  # Sooner than it would look again.

    page.get_by_role("link", name="Operations").click()
    page.locator("summary", has_text="Adds an amount").click()
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_label("the reply", exact=True)).to_contain_text(">43<")
    editor = page.get_by_label("Request for add")
    editor.fill(editor.input_value().replace(">1<", ">-50<"))
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_have_text("The counter cannot go below zero.")

    page.get_by_role("link", name="WSDL").click()
    expect(page.get_by_label("the WSDL", exact=True)).to_contain_text('name="CounterPortType"')


def test_a_stopped_services_page_comes_to_life_and_leaves_no_subscription(site, tabs):
    site.client.call("Master", StopService("Negotiator"))
    page = tabs(site, "/services/Negotiator")
    expect(page.get_by_role("alert")).to_contain_text("is stopped")
    held = []
    page.route(
        "**/Negotiator",
        lambda route: (
            held.append(route) if "<Subscribe" in (route.request.post_data or "") else route.continue_()
        ),
    )
    site.client.call("Master", StartService("Negotiator"))
    expect(value_of(page, "Lifetime")).to_be_visible()
    eventually(lambda: page.wait_for_timeout(20) or held)
    page.get_by_role("link", name="WSDL").click()
    with page.expect_response(lambda reply: "<Destroy" in (reply.request.post_data or "")) as ended:
        held[0].continue_()
    assert ended.value.ok


def test_subscriptions_are_listed_with_their_lag(site, tabs, counter):
    page = tabs(site, f"/services/{counter.name}?tab=subscriptions")
    expect(page.get_by_text("No subscriptions.")).to_be_visible()
    with counter.subscribe("value"):
        expect(page.locator("tbody tr")).to_contain_text(["none"])
        counter.add(1), counter.add(1)
        expect(page.locator("tbody tr")).to_contain_text(["2 behind"])


def test_a_stranger_sees_no_more_than_any_client_would(site, tabs, counter):
    page = tabs(site, f"/services/{counter.name}", site.user("bob@example.org"))
    expect(page.get_by_role("alert")).to_contain_text("does not belong to bob@example.org")
    page.goto("/services/Master?tab=operations&operation=listTokens")
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("alert")).to_contain_text("lacks the administrator level")


def test_every_ready_request_meets_its_schema(site, tabs):
    names = b"".join(site.client.get("/services")).decode().split()
    samples = tabs(site).evaluate(
        """async (names) => {
            const [{ Description }, { sampleRequest }, { Service }] = await Promise.all(
                ["schema", "sample", "soap"].map((file) => import(`/static/core/${file}.js`)));
            const samples = {};
            for (const name of names) {
                const description = await Description.of(new Service(name));
                for (const { input } of description.operations)
                    samples[input] ??= sampleRequest(description, input, "gsh://a/B");
            }
            return samples;
        }""",
        [name for name in names if "Counter" not in name],
    )
    contracts = Contracts()
    assert len(samples) > 150
    for name, sample in samples.items():
        request = parse_xml(sample.encode())
        assert request.tag == name
        contracts.validate(request)
        parse_xml(re.sub("<!--|-->", "", sample).encode())  # Each prefix in a comment is declared.


@pytest.mark.parametrize(
    ("service", "operation", "edit", "answer"),
    [
        (
            "Registry",
            "searchServices",
            {"<!-- <gc:text>text": '<gc:text>it\'s \\ "$HOME"', "text> -->": "text>"},
            "0",
        ),
        (
            "Scheduler",
            "queryJobs",
            {"<!-- <condor:own>false</condor:own> -->": "<condor:own>1</condor:own>"},
            "sequence",
        ),
        ("Master", "GetResourceProperty", {}, "GridService"),
        ("Master", "findServiceData", {}, "infinity"),
        ("Master", "QueryResourceProperties", {}, "true"),
    ],
)
def test_the_calls_for_curl_and_zeep_work_as_they_are(site, tabs, service, operation, edit, answer):
    need_program("curl")
    page = tabs(site, f"/services/{service}?tab=operations&operation={operation}")
    editor = page.get_by_label(f"Request for {operation}")
    for old, new in edit.items():
        assert old in editor.input_value()
        editor.fill(editor.input_value().replace(old, new))
    environment = {"PATH": os.environ["PATH"], "GRIDCONTAINER_TOKEN": site.token}
    for client, program in ("curl", "sh"), ("zeep", sys.executable):
        page.get_by_role("button", name=client, exact=True).click()
        call = page.get_by_label(f"the call for {client}", exact=True).inner_text()
        done = subprocess.run([program, "-c", call], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{call}\n{done.stderr}"
        assert re.search(answer, done.stdout)
        assert "Fault" not in done.stdout


def test_what_a_user_registers_stays_text(site, tabs):
    page = tabs(site, "/services/Registry?tab=operations&operation=AddEntry")
    name = MARKUP.replace("<", "&lt;")
    page.get_by_label("Request for AddEntry").fill(f"""
        <Add xmlns="http://docs.oasis-open.org/wsrf/sg-2">
          <MemberEPR><Address xmlns="http://www.w3.org/2005/08/addressing">javascript:alert(3)</Address></MemberEPR>
          <Content>
            <serviceSummary xmlns="urn:gridcontainer:core:1"><name>{name}</name><url>x</url></serviceSummary>
            <script xmlns="http://www.w3.org/1999/xhtml">alert(4)</script>
          </Content>
        </Add>""")
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_label("the reply", exact=True)).to_contain_text("AddResponse")
    page.goto("/?q=onerror")
    expect(listed(page)).to_have_text([MARKUP])
    listed(page).click()
    expect(page.locator("main")).to_contain_text("alert(4)")
    expect(page.locator("main img, main script, main a[href^=javascript]")).to_have_count(0)


def test_another_sites_name_for_this_machine_gets_nothing(site, chromium):
    page = chromium.new_page()
    port = site.url.rpartition(":")[2]
    assert page.goto(f"http://rebound.test:{port}/").status == 421
    assert page.evaluate("fetch('/services/Master?wsdl').then((answer) => answer.status)") == 421
    page.close()


def test_one_page_browses_a_pools_members_and_a_registry_that_has_joined(tabs, tmp_path, request):
    request.addfinalizer((cluster := Cluster(tmp_path)).close)
    head, member = cluster.manager(), cluster.member("submit", "execute", slots=1, nat=True)
    request.addfinalizer((other := Pool(tmp_path)).close)
    token = other.write("token", head.user("other@example.org"))
    other.configure(
        f'registry.join = {{ "{head.url}" = "{token}" }}\ntls.ca_directory = "{head.home.trusted}"'
    )
    other.up()
    eventually(lambda: cluster.linked() == {member.name})

    page = tabs(head, "/?q=Startd")
    expect(listed(page)).to_have_text(["Startd", "Startd"])
    listed(page).first.click()
    expect(page.get_by_role("link", name="Open it in its own container")).to_have_attribute(
        "href", f"{other.url}/services/Startd"
    )
    page.go_back()
    page.locator("details", has_text=member.name).get_by_role("link", name="Startd").click()
    expect(value_of(page, "Reference")).to_contain_text(f"{head.url}/pool/")
    page.reload()
    expect(value_of(page, "slot")).to_be_visible()

    page.goto("/")
    page.get_by_label("Name or handle").fill(gridcontainer.connect("Master", home=other.home.path).handle)
    expect(page.locator(".notice")).to_contain_text(f"Resolve it at {other.url}")

    member.write(
        "job.sub",
        "executable = /bin/echo\narguments = from the member\noutput = out\nqueue\nhold = true\nqueue",
    )
    member.cli("submit", "job.sub")
    page.goto("/view/pool")
    expect(page.locator(".tile")).to_contain_text(["Held1", "minutes1"])
    page.goto("/view/jobs?state=ended")
    page.get_by_role("link", name="1.0").click()
    expect(page.get_by_role("log")).to_have_text("from the member")
    other.cli("down")
    page.goto("/?q=Startd")
    expect(listed(page)).to_have_text(["Startd"])
