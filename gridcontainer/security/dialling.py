"""TLS for whoever dials: whom to believe, and what to present. It needs cryptography only to read CRLs."""

import contextlib
import functools
import hashlib
import os
import ssl
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from gridcontainer.home import Home
from gridcontainer.security._certificates import GRID_CA_FOLDER, ca_folders, stamp
from gridcontainer.soap import NotAuthorized
from gridinput.text import plain_pem


def fingerprint(der: bytes) -> str:
    return hashlib.sha256(der).hexdigest()


def default_proxy_file() -> Path:
    return Path(os.environ.get("X509_USER_PROXY") or f"/tmp/x509up_u{os.geteuid()}")


def user_certificate_files() -> tuple[Path, Path]:
    """Where the user's long-lived certificate and its key would be."""
    folder, certificate = Path(os.path.expanduser("~/.globus")), os.environ.get("X509_USER_CERT")
    key = os.environ.get("X509_USER_KEY") or certificate or folder / "userkey.pem"
    return Path(certificate or folder / "usercert.pem"), Path(key)


def user_credential_files() -> tuple[Path, Path] | None:
    """The certificate's file and the key's, in Globus's order. One that a variable names need not exist."""
    proxy = default_proxy_file()
    if os.environ.get("X509_USER_PROXY") or _is_own(proxy):
        return proxy, proxy
    certificate, key = user_certificate_files()
    return (certificate, key) if os.environ.get("X509_USER_CERT") or _is_own(certificate) else None


def user_ca_folders() -> tuple[Path, ...]:
    folders = ca_folders(Home.default())
    if os.environ.get("X509_CERT_DIR"):
        return folders
    return tuple(
        dict.fromkeys((*folders, Path(os.path.expanduser("~/.globus/certificates")), GRID_CA_FOLDER))
    )


def _is_own(path: Path) -> bool:
    """Anyone can leave a file in /tmp, to have our jobs submitted in their name."""
    try:
        return path.lstat().st_uid == path.stat().st_uid == os.geteuid()
    except OSError:
        return False


def verifying(
    folders: tuple[Path, ...], credential: tuple[Path, Path] | None = None, *, system_too: bool
) -> ssl.SSLContext:
    """Believes the CAs in the folders, less what their CRLs revoke.

    It is the same object until a file is replaced, and a connection must not outlive that.
    """
    return _verifying(folders, credential, system_too, tuple(map(stamp, (*folders, *(credential or ())))))


@functools.lru_cache(maxsize=16)
def _verifying(
    folders: tuple[Path, ...], credential: tuple[Path, Path] | None, system_too: bool, stamps: object
) -> ssl.SSLContext:
    has_crls = any(next(folder.glob("*.r[0-9]"), None) for folder in folders)
    context = _context(_revocation_check(folders) if has_crls else lambda der: None)
    for folder in folders:
        context.load_verify_locations(capath=folder)
        for path in folder.glob("????????.[0-9]"):
            with contextlib.suppress(OSError), _as_openssl_reads(path) as readable:
                if readable != path:
                    context.load_verify_locations(readable)
    if system_too:
        context.load_default_certs()
    if credential:
        _present(context, *credential)
    return context


def pinning(expected: Callable[[], str]) -> ssl.SSLContext:
    """Believes one certificate, whatever it says. Its fingerprint is asked for after each handshake."""

    def check(der: bytes) -> None:
        if fingerprint(der) != expected():
            raise NotAuthorized("it is not the one that the container has published")

    context = _context(check)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _revocation_check(folders: tuple[Path, ...]) -> Callable[[bytes], None]:
    """OpenSSL would demand a CRL of every CA, or else read none."""
    from gridcontainer.security.pki import Trust

    trust = Trust(*folders)
    return lambda der: trust.current().check_server(der)


def _context(check: Callable[[bytes], None]) -> ssl.SSLContext:
    """`check` has the last word in each handshake, blocking or not, so before anything is sent."""

    def judge(connection: ssl.SSLSocket | ssl.SSLObject) -> None:
        try:
            check(connection.getpeercert(binary_form=True) or b"")
        except NotAuthorized as refusal:
            error = ssl.SSLCertVerificationError(ssl.SSL_ERROR_SSL, refusal.description)
            error.verify_code, error.verify_message = 0, refusal.description
            raise error from None

    class Socket(ssl.SSLSocket):
        def do_handshake(self, *arguments: Any, **options: Any) -> None:
            super().do_handshake(*arguments, **options)
            judge(self)

    class Object(ssl.SSLObject):
        def do_handshake(self) -> None:
            super().do_handshake()
            judge(self)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.sslsocket_class, context.sslobject_class = Socket, Object
    return context


@contextlib.contextmanager
def _as_openssl_reads(path: Path) -> Iterator[Path]:
    """It takes only paths, and no UTF-16. The copy has no name."""
    if (pem := plain_pem(data := path.read_bytes())) == data:
        yield path
        return
    with tempfile.TemporaryFile(buffering=0) as copy:
        copy.write(pem)
        yield Path(f"/proc/self/fd/{copy.fileno()}")


def _present(context: ssl.SSLContext, certificate: Path, key: Path) -> None:
    def locked() -> NoReturn:
        raise NotAuthorized(f"{key} needs a pass phrase; `gridcontainer cert proxy` makes a proxy from it")

    try:
        if key.stat().st_mode & 0o007:
            raise NotAuthorized(f"{key} is open to other accounts; `chmod 600` it")
        with _as_openssl_reads(certificate) as chain, _as_openssl_reads(key) as secret:
            context.load_cert_chain(chain, secret, locked)
    except OSError as error:
        cause = error.strerror
        if isinstance(error, ssl.SSLError):
            cause = (error.reason or "no certificate and key in PEM form").replace("_", " ").lower()
        files = " and ".join(map(str, dict.fromkeys((certificate, key))))
        raise NotAuthorized(f"the credential in {files} cannot be used: {cause}") from None
