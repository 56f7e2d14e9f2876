"""Debian's Chromium, driven by Playwright. A script error or a request to another origin fails the test."""

import contextlib
import json

import pytest

from gridcondor import PoolClient
from gridcontainer.client import Client
from gridcontainer.security import account_name
from tests.outside import need_module, need_program
from tests.pool import ROOT, Pool

SITE_OPTIONS = ("--slots", 4, "--service", f"{ROOT}/examples/counter/counter.py:Counter")
OFFLINE = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.*",
]


@pytest.fixture(scope="package")
def chromium():
    api = need_module("playwright.sync_api")
    api.expect.set_options(timeout=30_000)
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need_program("chromium"), args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """With a third party's service, and open to other users' jobs."""
    with contextlib.closing(Pool(tmp_path_factory.mktemp("browsed"))) as pool:
        pool.configure(f'[accounts]\nshared = "{account_name()}"')
        pool.up(*SITE_OPTIONS)
        with PoolClient(home=pool.home.path) as pool.jobs:
            yield pool


@pytest.fixture
def tabs(chromium):
    """Opens a tab at a container's page, as the holder of the home's token or of another."""
    contexts, complaints = [], []

    def open_tab(pool, path="/", token=None, *, signed_in=True, **options):
        contexts.append(
            context := chromium.new_context(base_url=pool.url, ignore_https_errors=True, **options)
        )
        page, origin = context.new_page(), f"{pool.url}/"
        page.on("pageerror", lambda error: complaints.append(error.stack or error.message))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("console", lambda line: _is_a_complaint(line) and complaints.append(line.text))
        page.on("request", lambda request: request.url.startswith(origin) or complaints.append(request.url))
        if signed_in:
            client = Client(url=pool.url, token=token) if token else pool.client
            path += f"#login={json.loads(client.ask('/session/code'))['code']}"
        page.goto(path)
        page.locator("main h1").wait_for()
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert complaints == []


def _is_a_complaint(line):
    """A fault comes with an error status, which the browser logs."""
    return line.type == "error" and not line.text.startswith("Failed to load resource")
