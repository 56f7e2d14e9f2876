"""X.509: credentials, proxies, trust, and a small authority. Slow to import, so import it on use."""

from gridcontainer.security.pki._authority import (
    Authority,
    canonical_host,
    certificate_request,
    requested_key,
)
from gridcontainer.security.pki._chains import is_authority, verify_chain, weakness_of
from gridcontainer.security.pki._credentials import (
    BadCredential,
    Credential,
    LockedKey,
    PrivateKey,
    chain_pem,
    key_pem,
    new_key,
    own_key,
    read_chain,
    write_file,
)
from gridcontainer.security.pki._names import hosts_in, parse_dn, slash_form, when
from gridcontainer.security.pki._proxies import (
    check_can_sign,
    end_entity,
    expiry,
    is_limited,
    is_proxy,
    make_proxy,
)
from gridcontainer.security.pki._trust import Trust, install, install_crl

__all__ = [
    "Authority",
    "BadCredential",
    "Credential",
    "LockedKey",
    "PrivateKey",
    "Trust",
    "canonical_host",
    "certificate_request",
    "chain_pem",
    "check_can_sign",
    "end_entity",
    "expiry",
    "hosts_in",
    "install",
    "install_crl",
    "is_authority",
    "is_limited",
    "is_proxy",
    "key_pem",
    "make_proxy",
    "new_key",
    "own_key",
    "parse_dn",
    "read_chain",
    "requested_key",
    "slash_form",
    "verify_chain",
    "weakness_of",
    "when",
    "write_file",
]
