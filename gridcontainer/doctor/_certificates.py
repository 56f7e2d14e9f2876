"""The host's certificate, the CAs and CRLs that it trusts, and the user's own credential."""

import math
import shlex
import socket
import ssl
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509

from gridcontainer.doctor._clock import SET_THE_CLOCK
from gridcontainer.doctor._patient import DAY, Finding, Patient, Status, failure, fine, span, warning
from gridcontainer.home import Home, is_loopback
from gridcontainer.security import ca_folders, dialling, pki
from gridcontainer.soap import NotAuthorized

_SOON = 30 * DAY
_PROXY_SOON = 3600
_CRL_SOON = DAY
_MOST_LISTED = 5
_EVERY_ADDRESS = ("0.0.0.0", "::")


def check_certificates(patient: Patient) -> Iterator[Finding]:
    findings = [*_of_user(needed=patient.home is None and not patient.client)]
    if patient.home:
        findings = [*_of_home(patient, patient.home), *findings]
    elif patient.client and (url := urlsplit(patient.client.endpoint()[0])).scheme == "https":
        pem = ssl.get_server_certificate((url.hostname or "", url.port or 443), timeout=5)
        chain = [x509.load_pem_x509_certificate(pem.encode())]
        findings.insert(
            0, _validity("The container's certificate", chain, "Its administrator must renew it.")
        )
    yield from findings or [fine("None is in use.")]


def _validity(what: str, chain: Sequence[x509.Certificate], renew: str, soon: float = _SOON) -> Finding:
    now, ends = time.time(), pki.expiry(chain)
    if (begins := max(one.not_valid_before_utc.timestamp() for one in chain)) > now:
        return failure(f"{what} is not valid until {pki.when(begins)}: is the clock slow?", SET_THE_CLOCK)
    if ends <= now:
        return failure(f"{what} expired at {pki.when(ends)}.", renew)
    text = f"{what} is good for {span(ends - now)}, until {pki.when(ends)}."
    return warning(text, renew) if ends - now < soon else fine(text)


def _of_home(patient: Patient, home: Home) -> Iterator[Finding]:
    def path(key: str) -> Path | None:
        text = patient.values.get(f"tls.{key}")
        base = patient.file.parent if patient.file else Path.cwd()
        return base / Path(text).expanduser() if isinstance(text, str) else None

    certificate = path("certificate") or (home.host_credential if home.host_credential.exists() else None)
    has_ca = (home.authority / "cacert.pem").exists()
    if has_ca:
        yield from _of_authority(home)
    if certificate:
        renew = "Get a new one from its CA. The container takes it up with no restart."
        if certificate == home.host_credential and home.membership():
            renew = "`gridcontainer invite` this machine on the manager, and `join` again."
        elif certificate == home.host_credential and has_ca:
            renew = "`gridcontainer cert host NAME...` makes a new one, which needs no restart."
        trust = pki.Trust(*ca_folders(home, path("ca_directory")), home.revocations)
        yield from _of_host(patient, certificate, path("key") or certificate, trust, renew)
        yield from _of_anchors(trust)
    for papers, joined in home.flocks():
        what, renew = f"The certificate for {joined.head_url}", "Ask that pool to invite this one again."
        try:
            yield _validity(what, pki.Credential.read(papers.host_credential).chain, renew)
        except pki.BadCredential as error:
            yield failure(f"{what} cannot be used: {error}", renew)


def _of_authority(home: Home) -> Iterator[Finding]:
    renew = f"Move {home.authority} aside, `gridcontainer cert ca`, and issue every certificate again."
    try:
        yield _validity("The home's CA", pki.read_chain(home.authority / "cacert.pem"), renew, 3 * _SOON)
    except pki.BadCredential as error:
        yield failure(f"The home's CA cannot be used: {error}", "`gridcontainer restore` a backup.")
    yield from _key_permissions(home.authority / "cakey.pem")


def _key_permissions(key: Path) -> Iterator[Finding]:
    if key.exists() and key.stat().st_mode & 0o007:
        remedy = f"`chmod 600 {shlex.quote(str(key))}`, and replace the key if anyone may have read it."
        yield failure(f"The private key {key} is open to other accounts.", remedy)


def _of_host(patient: Patient, file: Path, key: Path, trust: pki.Trust, renew: str) -> Iterator[Finding]:
    yield from (exposed := list(_key_permissions(key)))
    try:
        chain = pki.read_chain(file) if exposed else pki.Credential.read(file, key).chain
    except pki.BadCredential as error:
        yield failure(f"The host certificate cannot be used: {error}", renew)
        return
    yield (validity := _validity(f"The host certificate, {file},", chain, renew))
    if weakness := pki.weakness_of(chain[0]):
        yield failure(f"The host certificate {weakness}.", renew)
    yield from _of_names(patient, pki.hosts_in(chain[0]), renew)
    if validity.status is not Status.FAILURE and not weakness:
        try:
            pki.verify_chain(chain, trust)
        except NotAuthorized as refusal:
            # A public CA, which clients know of by themselves, need not be among this container's.
            is_known = any(one.subject == chain[-1].issuer for one in trust.current().authorities)
            remedy = "Unless clients know its CA already, give them that, and put it in tls.ca_directory."
            text = f"The host certificate is not trusted here: {refusal.description}"
            yield failure(text, renew) if is_known else warning(text, remedy)


def _of_names(patient: Patient, names: Sequence[str], renew: str) -> Iterator[Finding]:
    def covered(host: str) -> bool:
        return not {host.lower(), "*." + host.lower().partition(".")[2]}.isdisjoint(map(str.lower, names))

    listed = ", ".join(names)
    host, public = (
        str(patient.values.get("container.host", "127.0.0.1")),
        patient.values.get("container.public_url"),
    )
    if not names:
        yield failure("The host certificate has no subjectAltName, so no client will accept it.", renew)
    elif public and not covered(wanted := urlsplit(str(public)).hostname or ""):
        text = f"container.public_url names {wanted}, but the host certificate is for {listed}."
        yield warning(text, f"Unless a front end answers for that name, add it. {renew}")
    elif not public and not is_loopback(host) and all(map(is_loopback, names)):
        wanted = socket.gethostname() if host in _EVERY_ADDRESS else host
        text = f"The container listens on {host}, but its certificate is only for {listed}."
        yield failure(text, f"Add the name that others dial, such as {wanted}. {renew}")
    else:
        yield fine(f"The host certificate is for {listed}.")


def _of_anchors(trust: pki.Trust) -> Iterator[Finding]:
    anchors, troubles = trust.current(), []
    fetch = "Fetch that CA's CRL again, as `fetch-crl` does. A member gets its pool's from the manager."
    for path in (one for one in map(Path, sorted(anchors.files)) if one.suffix[1:].isdigit()):
        try:
            pki.read_chain(path)
        except pki.BadCredential as error:
            troubles.append(warning(f"A CA is left out: {error}", "Install it again, or remove the file."))
    for authority in anchors.authorities:
        name = pki.slash_form(authority.subject)
        validity = _validity(f"The CA {name}", [authority], "Install its successor, or remove it.")
        if validity.status is not Status.OK:  # Only its own users are locked out.
            troubles.append(validity._replace(status=Status.WARNING))
        if validity.status is Status.FAILURE:
            continue
        try:
            left = anchors.check_revocation(authority, authority) - time.time()
        except NotAuthorized as refusal:
            troubles.append(failure(refusal.description.replace("the", "The", 1) + ".", fetch))
            continue
        if left < _CRL_SOON and math.isfinite(left):
            troubles.append(warning(f"The CRL of {name} expires in {span(left)}.", fetch))
    troubles.sort(key=lambda one: one.status is not Status.FAILURE)
    yield from troubles[:_MOST_LISTED]
    if more := troubles[_MOST_LISTED:]:
        yield warning(f"{len(more)} more CAs have such trouble.", "Update the folder of CAs as a whole.")
    if not troubles:
        yield fine(f"{len(anchors.authorities)} CA(s) are trusted, and no CRL is out of date.")


def _of_user(*, needed: bool) -> Iterator[Finding]:
    """A home's container takes its token, so a lapsed proxy fails only where it may be what was refused."""
    for finding in _of_user_files():
        grave = finding.status is Status.FAILURE
        yield finding._replace(status=Status.WARNING) if grave and not needed else finding


def _of_user_files() -> Iterator[Finding]:
    if not (files := dialling.user_credential_files()):
        return
    renew = "`gridcontainer cert proxy` makes a new one."
    yield from _key_permissions(files[1])
    try:
        chain = pki.read_chain(files[0])
    except pki.BadCredential as error:
        yield failure(f"Your credential cannot be used: {error}", renew)
        return
    if pki.is_proxy(chain[0]):
        validity = _validity(f"Your proxy, {files[0]},", chain, renew, _PROXY_SOON)
    else:
        validity = _validity(f"Your certificate, {files[0]},", chain, "Ask your CA for a new one.")
    yield validity
    if validity.status is not Status.FAILURE:
        try:
            pki.verify_chain(chain, pki.Trust(*dialling.user_ca_folders()))
        except NotAuthorized as refusal:
            remedy = "Set X509_CERT_DIR to a folder with your CA and its CRL, or get a new certificate."
            yield warning(f"Your credential is not trusted here: {refusal.description}", remedy)
