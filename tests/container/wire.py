"""Raw HTTP to a container. Every SOAP reply and fault detail is checked against the served schemas."""

import http.client
import time
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import requests
import zeep
from lxml import etree

from gridcontainer.client import start_detached
from gridcontainer.hosting import split_handle
from gridcontainer.messages import ogsi
from gridcontainer.soap import AnyElement, read_reply, write_request
from gridcontainer.soap.contracts import Contracts
from tests.container.sample.messages import CounterParameters

SERVICES = """
[container]
services = ["CounterFactory", "Club", "Shelf"]
max_message_bytes = 8388608
"""
SOAP_11 = "http://schemas.xmlsoap.org/soap/envelope/"
SOAP_12 = "http://www.w3.org/2003/05/soap-envelope"
MEDIA_TYPES = {SOAP_11: "text/xml", SOAP_12: "application/soap+xml"}
PREFIXES = {
    "ogsi": "http://www.gridforum.org/namespaces/2003/03/OGSI",
    "gc": "urn:gridcontainer:core:1",
    "s": "urn:example:sample",
    "wsa": "http://www.w3.org/2005/08/addressing",
    "wsa04": "http://schemas.xmlsoap.org/ws/2004/08/addressing",
    "wsnt": "http://docs.oasis-open.org/wsn/b-2",
    "wsrf-rp": "http://docs.oasis-open.org/wsrf/rp-2",
    "wsrf-rl": "http://docs.oasis-open.org/wsrf/rl-2",
    "wsrf-sg": "http://docs.oasis-open.org/wsrf/sg-2",
    "xsi": "http://www.w3.org/2001/XMLSchema-instance",
}
ECHO = "<s:echo><s:text>hello</s:text></s:echo>"


@cache
def schema(*more):
    """Unlike the container's own validator, this one also checks what wildcards hold."""
    contracts = Contracts(more or [Path(__file__).with_name("sample")])

    class Resolver(etree.Resolver):
        def resolve(self, url, public_id, context):
            return self.resolve_string(contracts.schema_text(Path(url).name), context, base_url=url)

    parser = etree.XMLParser()
    parser.resolvers.add(Resolver())
    imports = "".join(
        f'<import namespace="{namespace}" schemaLocation="{name}"/>'
        for namespace, name in contracts.schema_files.items()
    )
    root = f'<schema xmlns="http://www.w3.org/2001/XMLSchema">{imports}</schema>'
    return etree.XMLSchema(etree.fromstring(root, parser))


def envelope(body=ECHO, headers="", version=SOAP_11):
    scope = "".join(f' xmlns:{prefix}="{uri}"' for prefix, uri in {"e": version, **PREFIXES}.items())
    header = f"<e:Header>{headers}</e:Header>" if headers else ""
    return f"<e:Envelope{scope}>{header}<e:Body>{body}</e:Body></e:Envelope>"


def extension(value):
    return ogsi.Extensibility(AnyElement.of(value))


def path_of(locator):
    return split_handle(locator.handles[0])[1]


def seconds(text):
    assert text.endswith("Z")
    return datetime.fromisoformat(text).timestamp()


def from_now(offset):
    """Whole seconds, which survive the trip through text exactly."""
    return float(int(time.time() + offset))


def date_time(moment):
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%S")


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def root(self):
        return etree.fromstring(self.body, etree.XMLParser(huge_tree=True))

    @property
    def payload(self):
        return self.root.find("{*}Body")[0]

    @property
    def soap_headers(self):
        return self.root.findall("{*}Header/*")

    def texts(self, local):
        return [element.text or "" for element in self.root.iter(f"{{*}}{local}")]

    @property
    def code(self):
        """The fault's code and subcode, without their prefixes."""
        return "/".join(text.partition(":")[2] for text in self.texts("faultcode") or self.texts("Value"))

    @property
    def reason(self):
        return (self.texts("faultstring") or self.texts("Text"))[0]

    @property
    def detail(self):
        return next(iter(self.payload.findall("detail/*") or self.payload.findall("{*}Detail/*")), None)

    @property
    def fault(self):
        """The detail's element and, after a slash, its xsi:type."""
        subtype = self.detail.get(f"{{{PREFIXES['xsi']}}}type", "").partition(":")[2]
        return "/".join(filter(None, (etree.QName(self.detail).localname, subtype)))


class Wire:
    def __init__(self, pool):
        self.pool = pool

    def up(self):
        """What `up --detach` does, without the cost of the command's own process."""
        start_detached(self.pool.home, self.pool.home.default_config(), {})
        return self

    def http(self, method, path, body=None, headers=None):
        """The home's token is sent, unless `headers` has another Authorization, or None for it."""
        headers = {"Authorization": f"Bearer {self.pool.token}", **(headers or {})}
        connection = http.client.HTTPConnection(urlsplit(self.pool.url).netloc, timeout=15)
        try:
            connection.request(method, path, body, {key: text for key, text in headers.items() if text})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def post(self, message, to="CounterFactory", headers=None):
        data = message.encode() if isinstance(message, str) else message
        reply = self.http("POST", f"/services/{to}", data, {"Content-Type": "text/xml", **(headers or {})})
        if reply.status == 202:
            return reply
        checked = reply.payload if reply.status == 200 else reply.detail
        if checked is not None:
            schema().assertValid(checked)
        return reply

    def send(self, body=ECHO, to="CounterFactory", headers="", version=SOAP_11):
        return self.post(envelope(body, headers, version), to, {"Content-Type": MEDIA_TYPES[version]})

    def call(self, to, request):
        return read_reply(self.post(write_request(request), to).body, type(request))

    def data(self, to, name, cls):
        query = extension(ogsi.QueryByServiceDataNames((name,)))
        values = self.call(to, ogsi.FindServiceData(query)).result.value.decode(ogsi.ServiceDataValues).values
        assert {value.name for value in values} <= {name}
        nil = f"{{{PREFIXES['xsi']}}}nil"
        return [None if value.element().get(nil) else value.decode(cls) for value in values]

    def counter(self, termination=None, **parameters):
        request = ogsi.CreateService(termination, extension(CounterParameters(**parameters)))
        return self.call("CounterFactory", request).locator

    def resolve(self, *handles, excluding=None):
        return self.call("HandleResolver", ogsi.FindByHandle(ogsi.Locator(handles), excluding)).locator

    def exists(self, path):
        return self.http("GET", f"/services/{path}?wsdl").status == 200

    def zeep(self, path, query="wsdl", **options):
        session = requests.Session()
        session.trust_env = False
        session.auth = ("anyone", self.pool.token)
        url = path if path.startswith("http") else f"{self.pool.url}/services/{path}"
        return zeep.Client(f"{url}?{query}", transport=zeep.Transport(session=session), **options)
