"""A pool with TLS, and messages to it that xmlsec signs: it shares no code with the container's signxml."""

import base64
import copy
import runpy
import time
import uuid

import requests
import xmlsec
import zeep
from cryptography.hazmat.primitives.serialization import Encoding
from lxml import etree
from zeep import ns
from zeep.wsse.signature import _make_verify_key, _verify_envelope_with_key
from zeep.wsse.utils import ID_ATTR, WSSE, WSU, ensure_id, get_security_header

from gridcontainer.security import pki
from tests.container.wire import SOAP_11, Reply, Wire, date_time, envelope
from tests.pki import Grid, secure
from tests.pool import ROOT

EXAMPLE = ROOT / "examples/clients/zeep/signing.py"
TOKEN_PROFILE = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-x509-token-profile-1.0"
ASK = "<wsrf-rp:GetResourceProperty>ogsi:gridServiceHandle</wsrf-rp:GetResourceProperty>"


def timestamp(created=0, expires=None):
    moments = ((WSU.Created, created), (WSU.Expires, expires))
    return WSU.Timestamp(*(make(date_time(time.time() + at) + "Z") for make, at in moments if at is not None))


def token_of(data, kind="X509v3"):
    return WSSE.BinarySecurityToken(base64.b64encode(data).decode(), ValueType=f"{TOKEN_PROFILE}#{kind}")


def sign(text, credential, stamp=None, leave=(), prefixes=(), digest=xmlsec.Transform.SHA256):
    """Covers the Body, the Timestamp and every header, but for the local names in `leave`."""
    root = etree.fromstring(text)
    parts = [*root.iterfind("{*}Header/*"), root.find("{*}Body"), timestamp() if stamp is None else stamp]
    security = get_security_header(root)
    tokens = [token_of(one.public_bytes(Encoding.DER)) for one in credential.chain]
    signature = xmlsec.template.create(root, xmlsec.Transform.EXCL_C14N, xmlsec.Transform.RSA_SHA256)
    security.extend([parts[-1], *tokens, signature])
    context = xmlsec.SignatureContext()
    context.key = xmlsec.Key.from_memory(credential.key_pem(), xmlsec.KeyFormat.PEM)
    for part in (part for part in parts if etree.QName(part).localname not in leave):
        reference = xmlsec.template.add_reference(signature, digest, uri=f"#{ensure_id(part)}")
        context.register_id(part, "Id", ns.WSU)
        transform = xmlsec.template.add_transform(reference, xmlsec.Transform.EXCL_C14N)
        if prefixes:
            xmlsec.template.transform_add_c14n_inclusive_namespaces(transform, list(prefixes))
    context.sign(signature)
    pointer = WSSE.SecurityTokenReference(WSSE.Reference(URI=f"#{ensure_id(tokens[0])}"))
    xmlsec.template.ensure_key_info(signature).append(pointer)
    return root


def covered(root, signer):
    """Verifies a message, and gives the local names of its signed parts."""
    root = copy.deepcopy(root)
    _verify_envelope_with_key(root, _make_verify_key(pki.chain_pem(signer.chain[:1])))
    uris = {one.get("URI") for one in root.iterfind(".//{*}SignedInfo/{*}Reference")}
    return {etree.QName(one).localname for one in root.iter() if f"#{one.get(ID_ATTR)}" in uris}


class SigningSite:
    def __init__(self, pool, root, more=""):
        self.pool, self.grid = pool, Grid(root)
        self.host, self.alice = self.grid.host(), self.grid.user("alice")
        secure(pool, self.grid, more, self.host)
        Wire(pool).up()

    def url(self, path):
        return f"{self.pool.url}/services/{path}"

    def session(self, certificate=None):
        session = requests.Session()
        session.trust_env, session.verify = False, str(self.grid.folder)
        session.cert = certificate and str(self.grid.file(certificate))
        return session

    def message(self, body=ASK, to="Registry", headers="", version=SOAP_11, by=None, **options):
        addressing = f"<wsa:To>{self.url(to)}</wsa:To><wsa:MessageID>{uuid.uuid4().urn}</wsa:MessageID>"
        return sign(envelope(body, addressing + headers, version), by or self.alice, **options)

    def post(self, message, to="Registry", headers=None, certificate=None):
        data = etree.tostring(message) if etree.iselement(message) else message
        with self.session(certificate) as session:
            reply = session.post(self.url(to), data, headers={"Content-Type": "text/xml", **(headers or {})})
        return Reply(reply.status_code, reply.headers, reply.content)

    def send(self, body=ASK, to="Registry", **options):
        return self.post(self.message(body, to, **options), to)

    def zeep(self, path, certificate=None, **options):
        transport = zeep.Transport(session=self.session(certificate))
        return zeep.Client(f"{self.url(path)}?wsdl", transport=transport, **options)

    def example_signer(self, credential=None):
        signed = runpy.run_path(str(EXAMPLE))["Signed"]
        return signed((credential or self.alice).pem(), pki.chain_pem(self.host.chain))
