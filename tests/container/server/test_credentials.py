import base64

import pytest

from gridcontainer.client import Client
from gridcontainer.messages.core import ListServices
from gridcontainer.soap import NotAuthorized
from tests.container.sample.messages import SAMPLE
from tests.container.wire import SOAP_12, envelope, path_of


def basic(text):
    return f"Basic {base64.b64encode(text.encode()).decode()}"


def test_the_token_as_bearer_or_as_any_users_password(wire):
    token = wire.pool.token
    for credential in f"Bearer {token}", f"bearer  {token}", basic(f"Zoë:{token}"), basic(f":{token}"):
        assert wire.post(envelope(), headers={"Authorization": credential}).texts("text") == ["hello"]


def test_anything_else_is_challenged_and_does_nothing(wire):
    token, path = wire.pool.token, path_of(wire.counter())
    for credential, cause in [
        (None, "no credential"),
        ("Bearer", "not this container's"),
        (f"Bearer {token[:-1]}", "not this container's"),
        (f"Bearer {token}0", "not this container's"),
        ("Bearer \xe9", "not this container's"),
        (basic(f"{token}:"), "not this container's"),
        (basic(token), "not this container's"),
        ("Basic x", "not base64"),
        ("Basic \xe9", "not base64"),
        (token, "must be Bearer or Basic"),
    ]:
        message = envelope("<s:increment><s:by>1</s:by></s:increment>")
        reply = wire.post(message, path, {"Authorization": credential})
        assert (reply.status, reply.fault) == (401, "notAuthorizedFault")
        assert reply.headers["WWW-Authenticate"] == 'Basic realm="gridcontainer"'
        assert cause in reply.reason
    assert wire.data(path, SAMPLE["value"], int) == [0]


def test_a_stranger_is_refused_before_the_message_or_the_address_is_looked_at(wire):
    reply = wire.post("<", "Nothing", {"Authorization": None, "Content-Type": "application/soap+xml"})
    assert (reply.status, reply.code, reply.root.tag) == (401, "Sender", f"{{{SOAP_12}}}Envelope")
    with pytest.raises(NotAuthorized):
        Client(url=wire.pool.url, token="wrong").call("Registry", ListServices())


@pytest.mark.parametrize(
    ("method", "path", "anonymous", "with_token"),
    [
        ("GET", "/healthz", 200, 200),
        ("GET", "/services/Registry?wsdl", 200, 200),
        ("HEAD", "/services/Registry?wsdl", 200, 200),
        ("GET", "/schemas/ogsi.xsd", 200, 200),
        ("GET", "/schemas/..%2Ftoken", 404, 404),
        ("GET", "/services/Nothing?wsdl", 404, 404),
        ("GET", "/services/Registry", 401, 400),
        ("POST", "/services/Registry?wsdl", 401, 500),
        ("GET", "/services/Shelf/files/absent?wsdl", 401, 404),
        ("PUT", "/services/Shelf/files/empty", 401, 201),
        ("DELETE", "/services/Registry", 401, 404),
        ("GET", "/anything", 401, 404),
    ],
)
def test_only_descriptions_and_liveness_are_open(wire, method, path, anonymous, with_token):
    assert wire.http(method, path, headers={"Authorization": None}).status == anonymous
    assert wire.http(method, path).status == with_token


def test_another_sites_page_cannot_use_a_password_that_the_browser_remembers(wire):
    remembered = {"Authorization": basic(f"me:{wire.pool.token}"), "Content-Type": "text/plain"}
    for origin, status in (wire.pool.url, 200), ("https://example.org", 401), ("null", 401):
        assert wire.post(envelope(), headers={**remembered, "Origin": origin}).status == status
