"""A CA for a pool that has no other. Its folder has its key, its CRL, and a copy of all that it issued."""

import fcntl
import ipaddress
import os
import re
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from gridcontainer.security.pki._credentials import (
    BadCredential,
    Credential,
    PrivateKey,
    chain_pem,
    read_chain,
    write_file,
)
from gridcontainer.security.pki._names import slash_form, when
from gridcontainer.security.pki._proxies import CLOCK_SKEW_SECONDS, draft, expiry, key_usage
from gridcontainer.security.pki._trust import install

_HOST_NAME = re.compile(r"(?=.{1,253}$)\w[\w-]{0,62}(\.\w[\w-]{0,62})*", re.ASCII)


class Authority:
    def __init__(self, folder: Path, credential: Credential | None = None) -> None:
        if not credential and not os.path.exists(folder / "cacert.pem"):
            raise BadCredential(f"there is no CA in {folder}; `gridcontainer cert ca` makes one")
        self._folder = folder
        self._credential = credential or Credential.read(folder / "cacert.pem", folder / "cakey.pem")
        self.certificate = self._credential.certificate
        self.fingerprint = self.certificate.fingerprint(hashes.SHA256()).hex()
        identifier = x509.SubjectKeyIdentifier.from_public_key(self.certificate.public_key())
        self._identifier = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(identifier)

    @classmethod
    def create(cls, folder: Path, name: x509.Name, key: PrivateKey, lifetime: float) -> Self:
        if (folder / "cacert.pem").exists():
            raise BadCredential(f"there is already a CA in {folder}")
        certificate = (
            draft(name, name, key.public_key(), x509.random_serial_number(), time.time() + lifetime)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(key_usage("key_cert_sign", "crl_sign"), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .sign(key, hashes.SHA256())
        )
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "issued").mkdir(exist_ok=True)
        authority = cls(folder, Credential((certificate,), key))
        authority._write_crl((), 1)
        authority._credential.write(folder / "cacert.pem", folder / "cakey.pem")
        return authority

    def name_for(self, unit: str, common_name: str) -> x509.Name:
        """The CA's own name, with this unit and common name in place of its common name."""
        kept = [part for part in self.certificate.subject if part.oid != NameOID.COMMON_NAME]
        if not common_name.isprintable() or not 0 < len(common_name.encode()) <= 64:
            raise BadCredential(f"{common_name!r} must be from 1 to 64 bytes of printable text")
        added = ((NameOID.ORGANIZATIONAL_UNIT_NAME, unit), (NameOID.COMMON_NAME, common_name))
        return x509.Name([*kept, *(x509.NameAttribute(*part) for part in added)])

    def issue(
        self, name: x509.Name, key: CertificatePublicKeyTypes, lifetime: float, hosts: Sequence[str] = ()
    ) -> x509.Certificate:
        """A user's certificate or, with names and addresses in `hosts`, a host's."""
        if (end := expiry([self.certificate])) <= time.time():
            raise BadCredential(f"the CA expired at {when(end)}")
        purposes = [ExtendedKeyUsageOID.CLIENT_AUTH, *([ExtendedKeyUsageOID.SERVER_AUTH] if hosts else [])]
        serial, until = x509.random_serial_number(), min(end, time.time() + lifetime)
        builder = (
            draft(name, self.certificate.subject, key, serial, until)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(key_usage("digital_signature", "key_encipherment"), critical=True)
            .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
            .add_extension(self._identifier, critical=False)
        )
        if hosts:
            builder = builder.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
        certificate = builder.sign(self._credential.key, hashes.SHA256())
        write_file(self._folder / "issued" / f"{serial:x}.pem", chain_pem([certificate]), 0o644)
        return certificate

    def issued(self) -> list[x509.Certificate]:
        found = (read_chain(path)[0] for path in (self._folder / "issued").glob("*.pem"))
        return sorted(found, key=lambda certificate: certificate.not_valid_before_utc)

    def crl(self) -> x509.CertificateRevocationList:
        return x509.load_pem_x509_crl((self._folder / "crl.pem").read_bytes())

    def revoke(self, certificate: x509.Certificate) -> None:
        """It counts wherever the CA is next published."""
        if certificate not in self.issued():
            raise BadCredential(f"this CA did not issue the certificate of {slash_form(certificate.subject)}")
        with (self._folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            crl = self.crl()
            if crl.get_revoked_certificate_by_serial_number(certificate.serial_number) is None:
                entry = x509.RevokedCertificateBuilder(certificate.serial_number, datetime.now(UTC)).build()
                self._write_crl([*crl, entry], len(crl) + 2)

    def publish(self, folder: Path) -> None:
        """Make a folder of CAs trust this one, as it stands."""
        with (self._folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            install(folder, self.certificate, self.crl())

    def share_with(self, gid: int) -> None:
        """Let a group issue certificates, and do nothing else here."""
        for name, mode in (("cakey.pem", 0o640), ("issued", 0o1770), (".", 0o750)):
            os.chown(self._folder / name, -1, gid)
            os.chmod(self._folder / name, mode)

    def _write_crl(self, entries: Iterable[x509.RevokedCertificate], number: int) -> None:
        # It lasts as long as the CA: nothing here would renew it, and a lapse would lock everyone out.
        builder = x509.CertificateRevocationListBuilder(
            issuer_name=self.certificate.subject,
            last_update=datetime.fromtimestamp(time.time() - CLOCK_SKEW_SECONDS, UTC),
            next_update=self.certificate.not_valid_after_utc,
            revoked_certificates=list(entries),
        )
        crl = (
            builder.add_extension(self._identifier, critical=False)
            .add_extension(x509.CRLNumber(number), critical=False)
            .sign(self._credential.key, hashes.SHA256())
        )
        write_file(self._folder / "crl.pem", crl.public_bytes(Encoding.PEM), 0o644)


def canonical_host(name: str) -> str:
    return str(_host(name).value)


def certificate_request(key: PrivateKey) -> str:
    request = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key, hashes.SHA256())
    return request.public_bytes(Encoding.PEM).decode()


def requested_key(request: str) -> CertificatePublicKeyTypes:
    """All that is taken from a PKCS #10 request, once it shows that its maker holds the private key."""
    try:
        parsed = x509.load_pem_x509_csr(request.encode())
        key = parsed.public_key()
        if isinstance(key, rsa.RSAPublicKey) and 2048 <= key.key_size <= 8192 and parsed.is_signature_valid:
            return key
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        pass
    raise BadCredential("that is not a signed PKCS #10 request, in PEM, for an RSA key of 2048 to 8192 bits")


def _host(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(ipaddress.ip_address(name).packed))  # With no zone.
    except ValueError:
        if not _HOST_NAME.fullmatch(name):
            raise BadCredential(f"{name!r} is not a host's name or address") from None
        return x509.DNSName(name.lower())
