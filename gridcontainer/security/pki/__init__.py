"""X.509: credentials, proxies, trust, and a small authority. Slow to import, so import it on use."""

from gridcontainer.security.pki._authority import Authority
from gridcontainer.security.pki._chains import is_authority, verify_chain, weakness_of
from gridcontainer.security.pki._credentials import (
    BadCredential,
    Credential,
    LockedKey,
    PrivateKey,
    chain_pem,
    key_pem,
    request_pem,
    requested_key,
    new_key,
    read_chain,
    write_file,
)
from gridcontainer.security.pki._names import parse_dn, slash_form, when
from gridcontainer.security.pki._proxies import check_can_sign, end_entity, expiry, is_limited, is_proxy, make_proxy
from gridcontainer.security.pki._names import hosts_in, parse_dn, slash_form, when
from gridcontainer.security.pki._proxies import end_entity, expiry, is_limited, is_proxy, make_proxy
from gridcontainer.security.pki._trust import Trust, install

__all__ = [
    "Authority",
    "BadCredential",
    "Credential",
    "LockedKey",
    "PrivateKey",
    "Trust",
    "chain_pem",
    "end_entity",
    "expiry",
    "hosts_in",
    "install",
    "is_authority",
    "is_limited",
    "is_proxy",
    "make_proxy",
    "new_key",
    "key_pem",
    "request_pem",
    "requested_key",
    "check_can_sign",
    "parse_dn",
    "read_chain",
    "slash_form",
    "verify_chain",
    "weakness_of",
    "when",
    "write_file",
]
