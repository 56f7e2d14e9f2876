"""JSON Web Tokens: SciTokens, WLCG's, OIDC's and HTCondor's IDTOKENS. Slow to import, so import it on use."""

from gridcontainer.security.jwts._claims import Issuer, Issuers
from gridcontainer.security.jwts._idtokens import CondorPool, read_signing_keys
from gridcontainer.security.jwts._key_sets import by_discovery, in_file, read_key_file
from gridcontainer.security.jwts._public import PublicIssuer, Spawn

__all__ = [
    "CondorPool",
    "Issuer",
    "Issuers",
    "PublicIssuer",
    "Spawn",
    "by_discovery",
    "in_file",
    "read_key_file",
    "read_signing_keys",
]
