"""zeep, signing each request with an X.509 proxy and verifying each answer."""

import base64
import os
import uuid
from datetime import UTC, datetime
from pathlib import Path

import zeep
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key
from lxml import etree
from signxml import SignatureConfiguration, SignatureReference, XMLSigner, XMLVerifier, methods
from zeep.wsa import WsAddressingPlugin
from zeep.wsse.utils import ID_ATTR, WSSE, WSU, get_security_header

EXCLUSIVE = "http://www.w3.org/2001/10/xml-exc-c14n#"
X509_TOKEN = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-x509-token-profile-1.0#X509v3"


class Signed:
    """For `zeep.Client(wsse=...)`. `credential` is a proxy, or a key and its certificate, in PEM."""

    def __init__(self, credential: bytes, server_certificate: bytes):
        self.key = load_pem_private_key(credential, None)
        self.chain = x509.load_pem_x509_certificates(credential)
        self.server = x509.load_pem_x509_certificate(server_certificate)

    def apply(self, envelope, http_headers):
        parts = [*envelope.iterfind("{*}Header/*"), envelope.find("{*}Body")]
        security = get_security_header(envelope)
        security.append(WSU.Timestamp(WSU.Created(datetime.now(UTC).isoformat())))
        certificate = base64.b64encode(self.chain[0].public_bytes(Encoding.DER)).decode()
        security.append(WSSE.BinarySecurityToken(certificate, ValueType=X509_TOKEN))
        references = []
        for part in *parts, *security:
            part.set(ID_ATTR, name := f"id-{uuid.uuid4()}")
            # A prefix that only text uses, as in a query, is signed only if it is listed.
            prefixes = sorted({prefix for one in part.iter() for prefix in one.nsmap if prefix})
            references.append(SignatureReference(name, inclusive_ns_prefixes=prefixes))
        signer = XMLSigner(methods.detached, c14n_algorithm=EXCLUSIVE)
        security.append(signer.sign(envelope, key=self.key, cert=self.chain, reference_uri=references))
        self.sent = security.findtext("{*}Signature/{*}SignatureValue")
        return envelope, http_headers

    def verify(self, envelope):
        results = XMLVerifier().verify(
            envelope,
            x509_cert=self.server,
            validate_schema=False,
            expect_config=SignatureConfiguration(expect_references=True),
        )
        signed = {etree.QName(result.signed_xml).localname: result.signed_xml for result in results}
        # Only a fault about the signature itself can be without a confirmation of it.
        confirmed = (
            signed["SignatureConfirmation"].get("Value") if "SignatureConfirmation" in signed else None
        )
        if confirmed != self.sent and (confirmed or signed["Body"].find("{*}Fault") is None):
            raise zeep.exceptions.SignatureVerificationFailed("this answers another request")
        envelope[:] = [signed["Body"]]  # zeep goes on to read only what was signed.


if __name__ == "__main__":
    transport = zeep.Transport()
    transport.session.trust_env = False
    transport.session.verify = os.environ["X509_CERT_DIR"]
    wsse = Signed(*(Path(os.environ[name]).read_bytes() for name in ("X509_USER_PROXY", "HOST_CERT")))
    wsdl = os.environ["GRIDCONTAINER_URL"] + "/services/Scheduler?wsdl"
    scheduler = zeep.Client(wsdl, transport=transport, wsse=wsse, plugins=[WsAddressingPlugin()]).service
    job = scheduler.submit("executable = /bin/true\nqueue").jobId[0]
    print(job, scheduler.waitForJob(job, 60).state)
