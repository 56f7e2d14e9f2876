"""Distinguished names as Globus writes them: `/DC=org/DC=example/CN=Alice`."""

import re
import time

from cryptography import x509
from cryptography.x509.oid import NameOID

_LABELS = {
    NameOID.COUNTRY_NAME: "C",
    NameOID.STATE_OR_PROVINCE_NAME: "ST",
    NameOID.LOCALITY_NAME: "L",
    NameOID.STREET_ADDRESS: "street",
    NameOID.POSTAL_CODE: "postalCode",
    NameOID.ORGANIZATION_NAME: "O",
    NameOID.ORGANIZATIONAL_UNIT_NAME: "OU",
    NameOID.ORGANIZATION_IDENTIFIER: "organizationIdentifier",
    NameOID.DOMAIN_COMPONENT: "DC",
    NameOID.COMMON_NAME: "CN",
    NameOID.SURNAME: "SN",
    NameOID.GIVEN_NAME: "GN",
    NameOID.TITLE: "title",
    NameOID.SERIAL_NUMBER: "serialNumber",
    NameOID.DN_QUALIFIER: "dnQualifier",
    NameOID.USER_ID: "UID",
    NameOID.EMAIL_ADDRESS: "emailAddress",
    NameOID.UNSTRUCTURED_NAME: "unstructuredName",
}
_OIDS = {label.lower(): oid for oid, label in _LABELS.items()}
_SEPARATOR = r"[/+](?=[\w.]+=)"


def slash_form(name: x509.Name) -> str:
    r"""No two names are spelled alike.

    `CN=host/a.example.org` stays as mapfiles have always had it, but a value that would read as a further
    part has its `/` or `+` escaped. Backslashes and all but printable ASCII are `\xNN`, in UTF-8.
    """
    return "".join("/" + "+".join(sorted(map(_part, rdn))) for rdn in name.rdns)


def _part(attribute: x509.NameAttribute[str | bytes]) -> str:
    data = attribute.value if isinstance(attribute.value, bytes) else attribute.value.encode()
    text = "".join(chr(byte) if 32 <= byte < 127 and byte != 0x5C else f"\\x{byte:02X}" for byte in data)
    label = _LABELS.get(attribute.oid, attribute.oid.dotted_string)
    return label + "=" + re.sub(_SEPARATOR, r"\\\g<0>", text)


def parse_dn(text: str) -> x509.Name:
    """A name that someone typed. There are no escapes."""
    before, *parts = re.split(r"/(?=[\w.]+=)", text)
    if before or not parts:
        raise ValueError(f"{text!r} is not a name such as /O=Example/CN=Alice")
    attributes = []
    for label, _, value in (part.partition("=") for part in parts):
        if label.lower() not in _OIDS:
            raise ValueError(f"{text!r}: {label} is not among {', '.join(_LABELS.values())}")
        if not value or not value.isprintable():
            raise ValueError(f"{text!r}: {label} must be printable text")
        attributes.append(x509.NameAttribute(_OIDS[label.lower()], value))
    return x509.Name(attributes)


def hosts_in(certificate: x509.Certificate) -> tuple[str, ...]:
    """The names and addresses that it is good for as a server's."""
    for value in (extension.value for extension in certificate.extensions):
        if isinstance(value, x509.SubjectAlternativeName):
            return tuple(str(one.value) for one in value if isinstance(one, x509.DNSName | x509.IPAddress))
    return ()


def when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(moment))
