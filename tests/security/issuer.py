"""An OpenID issuer on loopback, with TLS."""

import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

AUDIENCE = "https://pool.example.org"
DISCOVERY = "/.well-known/openid-configuration"


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def key_set(keys):
    def public(key):
        kind = jwt.algorithms.ECAlgorithm if hasattr(key, "curve") else jwt.algorithms.RSAAlgorithm
        return kind.to_jwk(key.public_key(), as_dict=True)

    return {"keys": [{**public(key), "kid": name} for name, key in keys.items()]}


class Issuer:
    """`pages` overrides what a path answers: a JSON value, or an HTTP status."""

    def __init__(self, host_credential_file):
        self.keys, self.pages, self.requests = {"first": new_key()}, {}, []
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                issuer.requests.append(self.path)
                metadata = {"issuer": issuer.url, "jwks_uri": f"{issuer.url}/jwks"}
                page = {DISCOVERY: metadata, "/jwks": key_set(issuer.keys), **issuer.pages}.get(
                    self.path, 404
                )
                self.send_response(page if isinstance(page, int) else 200)
                self.send_header("Location", "/elsewhere")
                self.send_header("Content-Length", str(len(body := json.dumps(page).encode())))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(host_credential_file)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self._server.handle_error = lambda *arguments: None
        self.url = f"https://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def token(self, kid="first", key=None, algorithm="ES256", header=None, **claims):
        """A claim that is None is left out."""
        usual = {"iss": self.url, "sub": "alice", "aud": AUDIENCE, "exp": time.time() + 600}
        claims = {**usual, "scope": "condor:/WRITE", **claims}
        payload = json.dumps({name: value for name, value in claims.items() if value is not None}).encode()
        key = None if algorithm == "none" else key or self.keys[kid]
        return jwt.PyJWS().encode(
            payload, key, algorithm, {**({"kid": kid} if kid else {}), **(header or {})}
        )

    def close(self):
        self._server.shutdown()
        self._server.server_close()
