"""The pool's pages. The first test sees them empty."""

import re

import pytest

from gridcondor.messages.scheduler import RemoveJobs
from tests.browser.conftest import SITE_OPTIONS
from tests.cli.support import Case
from tests.outside import need_module
from tests.pool import eventually

expect = need_module("playwright.sync_api").expect

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>&amp;"
ODD = "[a = ProcId + 1; b = {1.0, 9007199254740993}]"
PHONE = {"viewport": {"width": 360, "height": 640}}


@pytest.fixture
def case(site):
    case = Case(site)
    yield case
    site.client.call("Scheduler", RemoveJobs(constraint="true"))
    eventually(lambda: not case.queued())


def submit(case, file="job.sub", **options):
    return case.pool.jobs.submit(case.folder / file, folder=case.folder, **options).job_ids


def state(page):
    return page.locator(".heading .badge")


def test_empty_pages_say_what_to_do(site, tabs):
    page = tabs(site, "/view/jobs")
    expect(page.locator(".empty")).to_contain_text("gridcontainer submit job.sub")
    page.get_by_role("button", name="Ended").click()
    expect(page.locator(".empty")).to_contain_text("No job has ended yet.")
    page.get_by_role("link", name="Pool").click()
    expect(page.locator(".tile").first).to_have_text("CPUs claimed0 of 4")
    expect(page.locator(".empty")).to_contain_text("Nobody has run a job yet.")
    page.get_by_text("Skip to the content").press("Enter")
    page.get_by_role("link", name="Jobs").click()
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("Pool")
    page.goto("/view/jobs/99.0")
    expect(page.locator(".empty")).to_contain_text("There is no job 99.0.")


def test_a_job_whose_name_and_output_are_html_is_followed_live(site, tabs, case):
    script = f"echo '{MARKUP}'; echo oh >&2; {case.pause}; printf 'caf\\303\\251 \\033[31mred\\n'; exit 3"
    case.job(
        script,
        f"batch_name = {MARKUP}",
        f'+Note = "{MARKUP}"',
        "output = out",
        "error = err",
        f"+Odd = {ODD}",
        '+Raw = "\x01\x1b\ufffe"',
    )
    page, overview = tabs(site, "/view/jobs"), tabs(site, "/view/pool")
    (job_id,) = submit(case)
    expect(page.locator("tbody tr")).to_contain_text([re.compile(f"Running{re.escape(MARKUP)}")])
    expect(overview.locator(".tile").first).to_have_text("CPUs claimed1 of 4")
    expect(overview.locator(".share")).to_have_text("25%")
    page.get_by_role("link", name=job_id).click()
    expect(page.get_by_role("log")).to_have_text(MARKUP)
    expect(page.locator("[data-key=Note] dd")).to_have_text(f'"{MARKUP}"')
    expect(page.locator("[data-key=Odd] dd")).to_have_text(ODD)
    expect(page.locator("[data-key=Raw] dd")).to_be_visible()
    case.go()
    expect(state(page)).to_have_text("Exit 3")
    expect(page.get_by_role("log")).to_have_text(f"{MARKUP} café red")
    expect(page.locator(".timeline li")).to_contain_text(["Submitted", "Started", "Ended with exit code 3"])
    page.get_by_role("button", name="Standard error").click()
    expect(page.get_by_role("log")).to_have_text("oh")
    expect(page.locator("main img, main script")).to_have_count(0)

    expect(overview.locator(".tile").last).to_have_text("Completed in 10 minutes1")
    overview.get_by_label("Throughput over time").press("ArrowLeft")
    expect(overview.locator(".key", has_text="a minute").locator("strong")).to_have_text("1")


def test_a_waiting_job_is_explained_and_steered_by_keyboard(site, tabs, case):
    case.job("true", "request_cpus = 64")
    (job_id,) = submit(case)
    page = tabs(site, f"/view/jobs/{job_id}")
    expect(page.locator(".why")).to_contain_text("can never match in this pool")
    page.get_by_role("button", name="Hold").press("Enter")
    expect(state(page)).to_have_text("Held")
    expect(page.locator(".why")).to_contain_text("is held")
    expect(page.get_by_role("button", name="Release")).to_be_focused()
    page.keyboard.press("Enter")
    expect(state(page)).to_have_text("Idle")
    page.get_by_role("button", name="Remove").press("Enter")
    page.keyboard.press("Escape")
    assert case.statuses(job_id) == [1]
    page.get_by_role("button", name="Remove").press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(state(page)).to_have_text("Removed")
    expect(page.locator(".timeline li")).to_contain_text(["Submitted", "Held", "Released", "Removed"])


def test_long_polls_leave_connections_free_and_a_hidden_tab_asks_for_nothing(site, tabs):
    page = tabs(site, "/view/jobs")
    page.evaluate(
        """async () => {
            const { Service } = await import("/static/core/soap.js");
            const scheduler = new Service("Scheduler", undefined, new AbortController().signal);
            const CONDOR = "urn:gridcontainer:condor:1";
            const [{ textContent: after }] = await scheduler.data(`{${CONDOR}}lastEventSequence`);
            const poll = () => scheduler.call(CONDOR, "GetEvents", { after, wait: 60 });
            await Promise.race(Array.from({ length: 8 }, poll));
        }"""
    )
    assert len(page.evaluate("navigator.locks.query()")["held"]) == 4

    rounds = """async () => {
        const { follow } = await import("/static/core/live.js");
        const pause = () => new Promise((resolve) => setTimeout(resolve, 500));
        let [count, hidden] = [0, true];
        Object.defineProperty(document, "hidden", { get: () => hidden });
        const [load, wait] = [() => void count++, () => count < 2 || new Promise(() => {})];
        follow(document.createElement("div"), new AbortController().signal, load, wait);
        await pause();
        const whileHidden = count;
        hidden = false;
        document.dispatchEvent(new Event("visibilitychange"));
        await new Promise((resolve) => setTimeout(resolve));
        return [whileHidden, count];
    }"""
    assert page.evaluate(rounds) == [1, 2]


def test_the_table_pages_filters_and_acts_on_a_selection(site, tabs, case):
    case.job("true", "request_cpus = 64", "batch_name = a(b).$(Process)x", queue="queue 120")
    ids = submit(case)
    page = tabs(site, "/view/jobs")
    rows = page.locator("tbody a.name")
    expect(rows).to_have_text(ids[:50])
    page.get_by_role("button", name="Next").click()
    expect(rows).to_have_text(ids[50:100])
    expect(page.locator(".pager")).to_contain_text("51 to 100 of 120")
    page.get_by_role("button", name="Previous").click()
    expect(rows).to_have_text(ids[:50])
    page.get_by_label("Search the jobs").fill("A(B).11")
    expect(rows).to_have_text([ids[11], *ids[110:]])
    page.get_by_label("ClassAd constraint").fill("ProcId > 117 || ProcId == 3")
    page.keyboard.press("Enter")
    expect(rows).to_have_text(ids[118:])
    page.get_by_label("Select all on this page").check()
    page.get_by_role("button", name="Hold", exact=True).click()
    expect(page.locator("#toast")).to_have_text("Held 2 jobs.")
    page.goto("/view/jobs?state=held")
    expect(rows).to_have_text(ids[118:])
    page.goto("/view/jobs?where=ProcId+%3E")
    expect(page.get_by_role("alert")).to_contain_text("constraint")


def test_another_user_reads_the_ad_and_no_more(site, tabs, case):
    case.job(f"echo secret; {case.pause}", "output = out", 'environment = "KEY=secret"')
    (job_id,) = submit(case)
    case.wait_until_started(job_id)
    page = tabs(site, f"/view/jobs/{job_id}", site.user("bob@example.org"))
    expect(page.get_by_text("Only its owner can read a job's output.")).to_be_visible()
    expect(page.locator(".timeline li")).to_contain_text(["Submitted", "Started"])
    page.get_by_role("button", name="Hold").click()
    expect(page.locator("#toast")).to_contain_text("bob@example.org")
    assert "secret" not in page.locator("main").inner_text()
    assert case.statuses(job_id) == [2]


def test_a_dag_is_drawn_and_coloured_and_every_page_fits_a_phone_in_the_dark(site, tabs, case):
    case.job(f'[ "$1" = slow ] && {{ {case.pause}; }}; [ "$1" != bad ]', "arguments = $(JOB)")
    nodes = "".join(f"JOB {name} job.sub\n" for name in ("top", "slow", "bad", "after", "lost<b>"))
    links = "PARENT top CHILD slow bad after\nPARENT slow CHILD after\nPARENT bad CHILD lost<b>\n"
    case.write("a.dag", nodes + links)
    (job_id,) = submit(case, "a.dag")
    page = tabs(site, f"/view/jobs/{job_id}", color_scheme="dark", **PHONE)

    def drawn():
        return page.evaluate(
            """Object.fromEntries([...document.querySelectorAll(".node")].map((node) => [node.dataset.key, {
                state: node.dataset.state, y: node.getBBox().y,
                colour: getComputedStyle(node.querySelector("rect")).stroke,
            }]))"""
        )

    states = {"top": "Done", "slow": "Submitted", "bad": "Failed", "after": "NotReady", "lost<b>": "Futile"}
    eventually(lambda: {name: node["state"] for name, node in drawn().items()} == states)
    seen = drawn()
    assert len({node["colour"] for node in seen.values()}) == 5
    assert seen["top"]["y"] < seen["slow"]["y"] == seen["bad"]["y"] < seen["after"]["y"]
    case.go()
    expect(page.locator(".node[data-key=after]")).to_have_attribute("data-state", "Done")
    expect(state(page)).to_have_text("Exit 1")
    page.locator(".node[data-key=bad]").press("Enter")
    expect(page.locator("[data-key=Node] dd")).to_have_text(f"bad of DAG {job_id}")

    paths = ("/", "/services/Startd", "/services/Scheduler?tab=operations&operation=submit", "/view/pool")
    for path in *paths, "/view/jobs?state=ended", f"/view/jobs/{job_id}":
        page.goto(path)
        page.locator("main .card :is(td, dd)").first.wait_for()
        expect(page.locator("[aria-busy]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    dark = "getComputedStyle(document.body).backgroundColor === 'rgb(15, 18, 23)'"
    assert page.evaluate(dark)
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    page.locator("main h1").wait_for()
    assert not page.evaluate(dark)


def test_a_page_says_when_it_is_out_of_date_and_a_restart_ends_its_session(site, tabs):
    page = tabs(site, "/view/jobs")
    expect(page.locator(".empty")).to_be_visible()
    site.cli("down")
    expect(page.locator("#outage")).to_contain_text("Out of date")
    site.up(*SITE_OPTIONS)
    expect(page.get_by_role("alert")).to_have_text("Your session has ended.")
