"""A CA with hosts, users and proxies, made in milliseconds: keys are slow, so a few are reused."""

import functools
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from gridcontainer.security import account_name, pki

HOUR = 3600
ALICE = "/O=Test/OU=Users/CN=alice"


@functools.cache
def key(role):
    return pki.new_key()


class Grid:
    """Users are `/O=NAME/OU=Users/CN=...`. `folder` has the hashed CA and CRL, for X509_CERT_DIR."""

    def __init__(self, root, name="Test"):
        self.root = root / f"grid-{name}"
        self.authority = pki.Authority.create(
            self.root / "ca", pki.parse_dn(f"/O={name}/CN=CA"), key(f"{name}'s CA"), 240 * HOUR
        )
        self.folder = self.root / "certificates"
        self.authority.publish(self.folder)
        self._files = 0

    @property
    def trust(self):
        return pki.Trust(self.folder)

    def user(self, name, lifetime=24 * HOUR):
        subject = self.authority.name_for("Users", name)
        certificate = self.authority.issue(subject, key("user").public_key(), lifetime)
        return pki.Credential((certificate,), key("user"))

    def host(self, *names, lifetime=24 * HOUR):
        names = names or ("localhost", "127.0.0.1")
        subject = self.authority.name_for("Hosts", names[0])
        certificate = self.authority.issue(subject, key("host").public_key(), lifetime, names)
        return pki.Credential((certificate,), key("host"))

    def proxy(self, issuer, lifetime=HOUR, **options):
        """A negative lifetime makes one that has expired."""
        certificate = pki.make_proxy(issuer, key("proxy").public_key(), lifetime, **options)
        return pki.Credential((certificate, *issuer.chain), key("proxy"))

    def revoke(self, credential):
        self.authority.revoke(pki.end_entity(credential.chain))
        self.authority.publish(self.folder)

    def file(self, credential):
        """One PEM file, as X509_USER_PROXY and `tls.certificate` take."""
        self._files += 1
        credential.write(path := self.root / f"{self._files}.pem")
        return path

    def settings(self, host=None):
        """The table for a container that listens with TLS and trusts this CA."""
        return f'[tls]\ncertificate = "{self.file(host or self.host())}"\nca_directory = "{self.folder}"\n'


def forged(issuer, subject, *extensions, start=-60, own_key=None, signed_by=None):
    """Whatever the holder of a key could sign, proper or not."""
    own_key, now = own_key or key("proxy"), datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer.certificate.subject,
        pki.parse_dn(subject),
        own_key.public_key(),
        x509.random_serial_number(),
        now + timedelta(seconds=start),
        now + timedelta(hours=1),
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=True)
    return pki.Credential((builder.sign(signed_by or issuer.key, hashes.SHA256()), *issuer.chain), own_key)


def secure(pool, grid, more="", host=None):
    """Configure a pool with TLS, where alice's certificate maps to alice@example.org, who may write."""
    mapfile = pool.write("grid-mapfile", f'"{ALICE}" alice@example.org\n')
    pool.configure(
        f'{grid.settings(host)}[logins]\nmapfile = "{mapfile}"\n[accounts]\nshared = "{account_name()}"\n'
        f'[access]\nwrite = ["*@example.org"]\n{more}'
    )
    return pool
