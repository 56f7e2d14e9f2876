"""Pages, their files and sessions, as HTTP shows them."""

import json
import re
import stat

import pytest

from gridcontainer.messages.core import RevokeTokens
from tests.container.wire import envelope

BROWSER = {"Accept": "text/html", "Accept-Language": "en", "User-Agent": "Mozilla/5.0"}
NOBODY = {"Authorization": None}


def as_(token):
    return {"Authorization": f"Bearer {token}"}


def code_for(wire, token):
    return json.loads(wire.http("POST", "/session/code", headers=as_(token)).body)["code"]


def session_for(wire, token):
    return json.loads(wire.http("POST", "/session", code_for(wire, token), NOBODY).body)["token"]


@pytest.mark.parametrize("path", ["/", "/services/Registry", "/services/Counter/1", "/view/any/thing"])
def test_a_page_holds_no_data_and_loads_only_this_containers_files(wire, path):
    page = wire.http("GET", path, headers=BROWSER | NOBODY)
    assert (page.status, page.headers["WWW-Authenticate"]) == (401, 'Bearer realm="gridcontainer"')
    assert b"Registry" not in page.body
    policy = page.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy  # noqa: PT018
    up = "../" * (path.count("/") - 1) or "./"
    for link in re.findall(r'(?:src|href)="([^"#]+/static[^"]+|\./static[^"]+)"', page.body.decode()):
        assert wire.http("GET", f"/{link.removeprefix(up)}", headers=NOBODY).status == 200


def test_other_clients_are_answered_as_ever_and_one_with_a_credential_gets_the_services(wire):
    assert wire.http("GET", "/", headers=NOBODY).headers["WWW-Authenticate"].startswith("Basic")
    assert b">CounterFactory</a>" in wire.http("GET", "/").body
    assert wire.http("GET", "/services/Registry").status == 400
    assert wire.http("GET", "/services/Registry?wsdl", headers=BROWSER).body.startswith(b"<?xml")
    for name in "core/index.html", "core/..%2F_pages.py", "other/app.js":
        assert wire.http("GET", f"/static/{name}").status == 404


def test_a_code_opens_one_session_with_its_makers_rights_until_that_token_is_revoked(wire):
    token = wire.pool.user("sam@example.org", "read")
    code = code_for(wire, token)
    assert wire.http("GET", "/session", headers=as_(code)).status == 401
    assert wire.http("POST", "/session", code, NOBODY | {"Origin": "http://example.org"}).status == 401
    session = json.loads(wire.http("POST", "/session", code, NOBODY).body)["token"]
    assert [wire.http("POST", "/session", one, NOBODY).status for one in (code, session, "")] == [401] * 3
    described = json.loads(wire.http("GET", "/session", headers=as_(session)).body)
    assert (described["user"], described["levels"]) == ("sam@example.org", ["read"])
    shutdown = envelope('<shutdown xmlns="urn:gridcontainer:core:1"/>')
    assert b"lacks the administrator" in wire.post(shutdown, "Master", as_(session)).body

    second = session_for(wire, session)
    assert wire.http("DELETE", "/session", headers=as_(session)).status == 204
    assert [wire.http("GET", "/session", headers=as_(one)).status for one in (session, second)] == [401, 200]
    wire.call("Master", RevokeTokens("sam@example.org"))
    assert wire.http("GET", "/session", headers=as_(second)).status == 401


@pytest.mark.parametrize(
    ("host", "headers", "status"),
    [
        ("rebound.example:80", BROWSER, 421),
        ("localhost.example", BROWSER | {"Accept-Language": "*"}, 421),
        ("127.0.0.1.example", {"Origin": "http://127.0.0.1.example"}, 421),
        ("localhost:9000", BROWSER, 200),
        ("[::1]:9000", BROWSER, 200),
        ("tunnel.example", {}, 200),
        ("tunnel.example", {"Accept-Language": "*", "User-Agent": "node"}, 200),
    ],
)
def test_a_browser_must_use_a_name_that_no_other_site_can_have(wire, host, headers, status):
    assert wire.http("GET", "/services/Master?wsdl", headers={**headers, "Host": host}).status == status


def test_open_keeps_the_link_out_of_the_browsers_arguments(wire):
    pool = wire.pool
    browser = pool.write("browser", f'#!/bin/sh\necho "$1" > {pool.folder}/opened\n', executable=True)
    link = pool.cli("open", env={"BROWSER": str(browser)}).stdout.strip()
    file = pool.home.path / "open.html"
    assert (pool.folder / "opened").read_text() == f"{file.as_uri()}\n"
    assert (link in file.read_text(), stat.S_IMODE(file.stat().st_mode)) == (True, 0o600)
    assert wire.http("POST", "/session", link.partition("#login=")[2], NOBODY).status == 200
