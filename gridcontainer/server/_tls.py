"""The listener's TLS.

The handshake only proves that the client holds the key of its certificate. The chain is judged at each
request, so that a refusal is a fault that says why, and so that an open connection does not outlive an expiry
or a revocation. Python's `ssl` can do neither: it ends a handshake over a bad chain, and the event loops
then drop even the alert. So the loop is given pyOpenSSL, behind the interface that it expects of `ssl`.
"""

import contextlib
import ssl
import time
from collections.abc import Callable
from typing import Any, Self

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from OpenSSL import SSL

from gridcontainer.home import HomeError
from gridcontainer.security import Certificates, Identity, pki
from gridcontainer.security.dialling import fingerprint
from gridcontainer.soap import NotAuthorized

_CIPHERS = b"ECDHE+AESGCM:ECDHE+CHACHA20"  # For TLS 1.2. All of 1.3's are good.
_RECORD_BYTES = 2**14
_BATCH_BYTES = 2**16
_USE_HTTPS = (
    b"HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nContent-Length: 36\r\nConnection: close\r\n\r\n"
    b"this port speaks TLS; use https://.\n"
)


class ServerTls(ssl.SSLContext):
    """Each connection gets the host certificate of that moment. `renewed` is told when that has changed."""

    def __new__(cls, *_: object) -> Self:
        return super().__new__(cls, ssl.PROTOCOL_TLS_SERVER)

    def __init__(self, certificates: Certificates, renewed: Callable[[], None]) -> None:
        self._certificates, self._renewed = certificates, renewed
        self._use(certificates.host())

    def _use(self, host: pki.Credential | None) -> None:
        assert host, "a host certificate is replaced, and never dropped"
        self._context, self._host = server_context(host), host
        self.fingerprint = fingerprint(host.certificate.public_bytes(Encoding.DER))

    @property
    def host_names(self) -> list[str]:
        return [name for name in pki.hosts_in(self._host.certificate) if "*" not in name]

    def wrap_bio(self, incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO, *_: Any, **__: Any) -> Any:
        if (host := self._certificates.host()) is not self._host:
            self._use(host)
            self._renewed()
        return Session(SSL.Connection(self._context), incoming, outgoing)


def server_context(host: pki.Credential) -> SSL.Context:
    context = SSL.Context(SSL.TLS_SERVER_METHOD)
    context.set_min_proto_version(SSL.TLS1_2_VERSION)
    context.set_cipher_list(_CIPHERS)
    context.set_verify(SSL.VERIFY_PEER, lambda *_: True)
    # A resumed session would come without its chain.
    context.set_session_cache_mode(SSL.SESS_CACHE_OFF)
    context.set_options(SSL.OP_NO_TICKET | SSL.OP_NO_RENEGOTIATION)
    try:
        context.use_certificate(host.certificate)
        for issuer in host.chain[1:]:
            context.add_extra_chain_cert(issuer)
        context.use_privatekey(host.key)
    except SSL.Error as error:
        raise HomeError(f"the host certificate cannot be used: {error}") from None
    return context


class Session:
    """One connection, as an `ssl.SSLObject`."""

    def __init__(self, connection: SSL.Connection, incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO) -> None:
        connection.set_accept_state()
        self._connection, self._incoming, self._outgoing = connection, incoming, outgoing
        self._speaks_tls: bool | None = None
        # The loop sees what is in `incoming` and here, so OpenSSL must be left holding no whole record.
        self._received = bytearray()
        self._ended = False
        self._verdict: tuple[object, Identity | None] = (None, None)

    def identity(self, trust: pki.Trust) -> Identity | None:
        """None if the client showed no certificate. Raises NotAuthorized."""
        anchors, (judged_by, identity) = trust.current(), self._verdict
        if judged_by is not anchors or (identity and identity.expires <= time.time()):
            identity = pki.verify_chain(chain, trust) if (chain := self._chain()) else None
            self._verdict = (anchors, identity)
        return identity

    def _chain(self) -> list[x509.Certificate]:
        try:
            first = self._connection.get_peer_certificate(as_cryptography=True)
            others = self._connection.get_peer_cert_chain(as_cryptography=True) or ()
        except (ValueError, x509.InvalidVersion) as error:
            raise NotAuthorized(f"a certificate in the chain cannot be read: {error}") from None
        return [first, *others] if first else []

    def do_handshake(self) -> None:
        data = self._incoming.read()
        if data and self._speaks_tls is None:
            self._speaks_tls = not data[:1].isalpha()
            if not self._speaks_tls:
                self._outgoing.write(_USE_HTTPS)
        if not data or not self._speaks_tls:
            raise ssl.SSLWantReadError
        try:
            self._connection.bio_write(data)
            self._connection.do_handshake()
        except SSL.WantReadError:
            raise ssl.SSLWantReadError from None
        except SSL.Error as error:
            raise ssl.SSLError(str(error)) from None
        finally:
            self._flush()
        self._decrypt()

    def _decrypt(self) -> None:
        try:
            if data := self._incoming.read():
                self._connection.bio_write(data)
            while True:
                self._received += self._connection.recv(_RECORD_BYTES)
        except SSL.WantReadError:
            pass
        except SSL.ZeroReturnError:
            self._ended = True
        except SSL.Error as error:
            raise ssl.SSLError(str(error)) from None

    def _flush(self) -> None:
        with contextlib.suppress(SSL.WantReadError):
            while self._outgoing.write(self._connection.bio_read(_BATCH_BYTES)) == _BATCH_BYTES:
                pass

    def pending(self) -> int:
        return len(self._received) or int(self._ended)

    def read(self, size: int, buffer: memoryview | None = None) -> bytes | int:
        if self._incoming.pending:
            self._decrypt()
        if not self._received and not self._ended:
            raise ssl.SSLWantReadError
        data = bytes(self._received[:size])
        del self._received[:size]
        if buffer is None:
            return data
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: bytes) -> int:
        try:
            self._connection.sendall(data)
        except SSL.Error as error:
            raise ssl.SSLError(str(error)) from None
        self._flush()
        return len(data)

    def unwrap(self) -> None:
        """Says goodbye, and does not wait for the client to."""
        with contextlib.suppress(SSL.Error):
            self._connection.shutdown()
        self._flush()

    def getpeercert(self) -> None:
        """The loop asks for these three, and only passes them on."""

    cipher = compression = getpeercert
