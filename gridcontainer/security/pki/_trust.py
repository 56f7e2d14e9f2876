"""Folders of CAs and CRLs, named by hash as OpenSSL and Globus have them: `1a2b3c4d.0`, `1a2b3c4d.r0`."""

import contextlib
import itertools
import logging
import math
import os
import re
import time
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from OpenSSL import crypto

from gridcontainer.security._callers import Identity
from gridcontainer.security.pki._credentials import BadCredential, chain_pem, read_chain, write_file
from gridcontainer.security.pki._names import slash_form, when
from gridcontainer.security.pki._namespaces import namespaces, within
from gridcontainer.soap import NotAuthorized
from gridinput.text import plain_pem, text_of

RESCAN_SECONDS = 1.0
_HASHED = re.compile(r"[0-9a-f]{8}\.(r?\d+|signing_policy)")

log = logging.getLogger(__name__)


class Trust:
    """What some folders hold now. A change to them counts within a second."""

    def __init__(self, *folders: Path) -> None:
        self.folders = folders
        self._scanned = -math.inf
        self._anchors = Anchors({})

    def current(self) -> "Anchors":
        """The same object for as long as no file changes."""
        if time.monotonic() - self._scanned >= RESCAN_SECONDS:
            if (files := _scan(self.folders)) != self._anchors.files:
                self._anchors = Anchors(files)
            self._scanned = time.monotonic()
        return self._anchors


def _scan(folders: Iterable[Path]) -> dict[str, object]:
    files: dict[str, object] = {}
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in (entry for entry in entries if _HASHED.fullmatch(entry.name)):
                try:
                    status = entry.stat()
                    files[entry.path] = (status.st_ino, status.st_size, status.st_ctime_ns)
                except OSError:  # Such as a link to nothing, which must not pass for having no CRL.
                    files[entry.path] = None
    return files


class Anchors:
    def __init__(self, files: dict[str, object]) -> None:
        self.files = files
        self.accepted: dict[bytes, Identity] = {}  # By the fingerprints of a chain.
        self._lists: dict[x509.Certificate, _Revocations] = {}
        self._namespaces: dict[x509.Certificate, list[list[str]]] = {}

    @cached_property
    def authorities(self) -> list[x509.Certificate]:
        found: list[x509.Certificate] = []
        for path in (path for path in map(Path, sorted(self.files)) if path.suffix[1:].isdigit()):
            try:
                found += read_chain(path)
            except BadCredential as error:
                log.warning("a CA is left out: %s", error)
        return found

    @cached_property
    def store(self) -> crypto.X509Store:
        store = crypto.X509Store()
        store.set_flags(crypto.X509StoreFlags.ALLOW_PROXY_CERTS)
        for authority in self.authorities:
            store.add_cert(crypto.X509.from_cryptography(authority))
        return store

    def _files_of(self, issuer: x509.Certificate, kind: str) -> list[Path]:
        stem = f"{_hash(issuer)}.{kind}"
        return [path for path in map(Path, self.files) if path.name.startswith(stem)]

    def check_namespace(self, certificate: x509.Certificate, issuer: x509.Certificate) -> None:
        """A CA with no signing policy may issue any name."""
        name, authority = slash_form(certificate.subject), slash_form(issuer.subject)
        if issuer not in self._namespaces:
            try:
                texts = (text_of(path.read_bytes()) for path in self._files_of(issuer, "signing"))
                self._namespaces[issuer] = [namespaces(text, authority) for text in texts]
            except (OSError, ValueError):
                raise NotAuthorized(f"the signing policy of {authority} cannot be read") from None
        if not all(within(name, patterns) for patterns in self._namespaces[issuer]):
            raise NotAuthorized(f"the signing policy of {authority} does not let it issue {name}")

    def check_revocation(self, certificate: x509.Certificate, issuer: x509.Certificate) -> float:
        """Returns when the answer goes stale. As in Globus, a CA may have no CRL, but not a bad one."""
        if issuer not in self._lists:
            self._lists[issuer] = _Revocations(issuer, self._files_of(issuer, "r"), self.authorities)
        known = self._lists[issuer]
        if (moment := known.serials.get(certificate.serial_number)) is not None:
            raise NotAuthorized(
                f"the certificate of {slash_form(certificate.subject)} was revoked at {when(moment)}"
            )
        problem = known.problem or (known.expires <= time.time() and f"expired at {when(known.expires)}")
        if problem:
            raise NotAuthorized(
                f"the CRL of {slash_form(issuer.subject)} {problem}, so none of its certificates is accepted"
            )
        return known.expires

    def crl_of(self, issuer: x509.Name) -> str:
        for authority in (one for one in self.authorities if one.subject == issuer):
            for path in self._files_of(authority, "r"):
                with contextlib.suppress(OSError, ValueError):
                    if _signed(crl := _read_crl(path), authority):
                        return crl.public_bytes(Encoding.PEM).decode()
        return ""

    def check_server(self, der: bytes) -> None:
        """For a certificate that a handshake has verified in all but revocation."""
        try:
            certificate = x509.load_der_x509_certificate(der)
            issuers = [one for one in self.authorities if one.subject == certificate.issuer]
        except (ValueError, x509.InvalidVersion) as error:
            raise NotAuthorized(f"it cannot be read: {error}") from None
        for issuer in issuers:
            self.check_revocation(certificate, issuer)


class _Revocations:
    def __init__(self, issuer: x509.Certificate, paths: Iterable[Path], cas: list[x509.Certificate]) -> None:
        self.serials: dict[int, float] = {}
        self.problem = ""
        ends = []
        for path in paths:
            try:
                crl = _read_crl(path)
                if _signed(crl, issuer):
                    if any(map(_changes_the_meaning, crl.extensions)):
                        raise ValueError("not a plain CRL")
                    self.serials |= {one.serial_number: one.revocation_date_utc.timestamp() for one in crl}
                    ends.append(crl.next_update_utc.timestamp() if crl.next_update_utc else math.inf)
                elif not any(_signed(crl, namesake) for namesake in cas):
                    self.problem = f"in {path.name} is not signed by it"
            except (OSError, ValueError, TypeError, x509.InvalidVersion):
                self.problem = f"in {path.name} cannot be read"
        self.expires = max(ends, default=math.inf)


def _changes_the_meaning(extension: x509.Extension[x509.ExtensionType]) -> bool:
    unknown = extension.critical and isinstance(extension.value, x509.UnrecognizedExtension)
    return unknown or isinstance(extension.value, x509.DeltaCRLIndicator)


def _read_crl(path: Path) -> x509.CertificateRevocationList:
    data = path.read_bytes()
    pem = plain_pem(data)
    return x509.load_pem_x509_crl(pem) if b"-----BEGIN" in pem else x509.load_der_x509_crl(data)


def _signed(crl: x509.CertificateRevocationList, issuer: x509.Certificate) -> bool:
    return crl.issuer == issuer.subject and crl.is_signature_valid(issuer.public_key())  # type: ignore[arg-type]


def _hash(certificate: x509.Certificate) -> str:
    return f"{crypto.X509.from_cryptography(certificate).subject_name_hash():08x}"


def install_crl(folder: Path, pem: str, authorities: Iterable[x509.Certificate]) -> None:
    """If one of these CAs has signed it. The same one again leaves the file, and so connections, alone."""
    crl = x509.load_pem_x509_crl(pem.encode())
    for authority in (one for one in authorities if _signed(crl, one)):
        path = folder / f"{_hash(authority)}.r0"
        if not path.exists() or path.read_text() != pem:
            folder.mkdir(exist_ok=True)
            write_file(path, pem.encode(), 0o644)


def install(folder: Path, authority: x509.Certificate, crl: x509.CertificateRevocationList | None) -> None:
    """Put a CA and its CRL in a folder, beside any other CA of the same hash."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / f"{_hash(authority)}.{number}" for number in itertools.count())
    path = next(path for path in paths if not path.exists() or authority in read_chain(path))
    if crl is not None:
        write_file(path.with_suffix(f".r{path.suffix[1:]}"), crl.public_bytes(Encoding.PEM), 0o644)
    write_file(path, chain_pem([authority]), 0o644)
