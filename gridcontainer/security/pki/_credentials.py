"""A private key with its certificates, and the files that hold them."""

import os
import stat
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from gridinput.text import plain_pem

PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey

_LARGEST_FILE = 2**20


class BadCredential(ValueError):
    """A certificate or key cannot be read or made as asked."""


class LockedKey(BadCredential):
    pass


def new_key(bits: int = 2048) -> rsa.RSAPrivateKey:
    """RSA, since Globus's tools and WS-Security's toolkits take nothing else."""
    return rsa.generate_private_key(65537, bits)


@dataclass(frozen=True)
class Credential:
    chain: tuple[x509.Certificate, ...]  # The key's own certificate, and then each one's issuer.
    key: PrivateKey = field(repr=False)

    def __post_init__(self) -> None:
        if not self.chain or self.certificate.public_key() != self.key.public_key():
            raise BadCredential("the key is not that of the first certificate")

    @property
    def certificate(self) -> x509.Certificate:
        return self.chain[0]

    @classmethod
    def read(cls, certificate: Path, key: Path | None = None, passphrase: bytes | None = None) -> Self:
        """A proxy's file has its key too."""
        chain, key = read_chain(certificate), key or certificate
        data = _read(key, private=True)
        try:
            return cls(chain, _parse_key(data, passphrase))
        except BadCredential as error:
            raise type(error)(f"{key}: {error}") from None

    @classmethod
    def from_pem(cls, data: bytes) -> Self:
        return cls(_parse_chain(data), _parse_key(data, None))

    @classmethod
    def with_key(cls, certificates: bytes, key: PrivateKey) -> Self:
        return cls(_parse_chain(certificates), key)

    def key_pem(self) -> bytes:
        return key_pem(self.key)

    def pem(self) -> bytes:
        """As in a proxy's file: the certificate, the key, and the rest of the chain."""
        return chain_pem(self.chain[:1]) + self.key_pem() + chain_pem(self.chain[1:])

    def write(self, certificate: Path, key: Path | None = None) -> None:
        if key:
            write_file(key, self.key_pem(), 0o600)
            write_file(certificate, chain_pem(self.chain), 0o644)
        else:
            write_file(certificate, self.pem(), 0o600)


def key_pem(key: PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )


def own_key(pem: bytes) -> PrivateKey:
    """One that `new_key` made and that has not left our hands. Checking it costs as much as making it."""
    key = serialization.load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)
    assert isinstance(key, PrivateKey)
    return key


def chain_pem(chain: Iterable[x509.Certificate]) -> bytes:
    return b"".join(certificate.public_bytes(serialization.Encoding.PEM) for certificate in chain)


def read_chain(path: Path) -> tuple[x509.Certificate, ...]:
    data = _read(path, private=False)
    try:
        return _parse_chain(data)
    except BadCredential as error:
        raise BadCredential(f"{path}: {error}") from None


def write_file(path: Path, data: bytes, mode: int) -> None:
    """Whole or not at all, never readable by more than `mode` allows, and never through a link."""
    try:
        descriptor, draft = tempfile.mkstemp(prefix=".new-", dir=path.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fchmod(descriptor, mode)
                os.fsync(descriptor)
            os.replace(draft, path)
        except BaseException:
            os.unlink(draft)
            raise
    except OSError as error:
        raise BadCredential(f"cannot write {path}: {error.strerror}") from None


def _read(path: Path, *, private: bool) -> bytes:
    try:
        with path.open("rb") as file:
            # A group may share a host's key, as Debian's ssl-cert does.
            if private and os.fstat(file.fileno()).st_mode & stat.S_IRWXO:
                raise BadCredential(f"{path} is open to other accounts; `chmod 600` it")
            return plain_pem(file.read(_LARGEST_FILE))
    except OSError as error:
        raise BadCredential(f"cannot read {path}: {error.strerror}") from None


def _parse_chain(data: bytes) -> tuple[x509.Certificate, ...]:
    try:
        return tuple(x509.load_pem_x509_certificates(data))
    except (ValueError, x509.InvalidVersion):
        raise BadCredential("there is no certificate in PEM form, or one is damaged") from None


def _parse_key(data: bytes, passphrase: bytes | None) -> PrivateKey:
    try:
        key = serialization.load_pem_private_key(data, passphrase)
    except TypeError:
        raise LockedKey("the key needs a pass phrase") from None
    except (ValueError, UnsupportedAlgorithm):
        cause = "the pass phrase is wrong" if passphrase else "there is no private key in PEM form"
        raise BadCredential(cause) from None
    if not isinstance(key, PrivateKey):
        raise BadCredential("the key is neither RSA nor ECDSA")
    return key
