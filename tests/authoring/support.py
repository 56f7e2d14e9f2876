import contextlib
from types import SimpleNamespace

import pytest

from gridcontainer import ServiceFault
from gridcontainer.authored import factory_of
from tests.container.wire import Wire, envelope, schema


@contextlib.contextmanager
def fault(name, match=""):
    with pytest.raises(ServiceFault, match=match or None) as caught:
        yield caught
    assert caught.value.name == name, caught.value


def wire_to(sandbox):
    return Wire(SimpleNamespace(url=sandbox.url, token=sandbox.token))


def send(sandbox, service, body, cls):
    """Raw XML, with `s` for the class's namespace. The answer is checked against the served schemas."""
    factory = factory_of(cls)
    text = envelope(body).replace("urn:example:sample", factory.interface.namespace)
    path = "/services/" + service.url.partition("/services/")[2]
    reply = wire_to(sandbox).http("POST", path, text.encode(), {"Content-Type": "text/xml"})
    schema(factory.contracts).assertValid(reply.payload if reply.status == 200 else reply.detail)
    return reply


def status(sandbox, name):
    return next(one for one in sandbox.connect("Master").listDeployments() if one["name"] == name)
