import contextlib
import json
import ssl
from http.client import HTTPSConnection

from cryptography.hazmat.primitives import serialization

from gridcontainer.security import pki
from tests.pki import Grid
from tests.pool import eventually


def test_the_manual_s_set_up_admits_a_user_until_she_is_revoked(pool):
    assert "`gridcontainer cert ca` makes one" in pool.cli("cert", "host", expect=2).stderr
    pool.cli("cert", "ca", "--name", "/O=Lab/CN=CA")
    assert "already a CA" in pool.cli("cert", "ca", expect=2).stderr
    pool.cli("cert", "host", "127.0.0.1", "head.example")
    name = "/O=Lab/OU=Users/CN=Alice Ng"
    assert name in pool.cli("cert", "user", "Alice Ng", "--out", ".globus").stdout
    mapfile = pool.write("grid-mapfile", f'"{name}" alice@lab.example')
    pool.configure(f'[container]\nservices = []\n[logins]\nmapfile = "{mapfile}"\n[access]\nread = ["*"]')
    alice = {
        "HOME": str(pool.folder),
        "X509_USER_PROXY": str(pool.folder / "proxy"),
        "GRIDCONTAINER_HOME": str(pool.folder / "no-home"),
        "GRIDCONTAINER_URL": pool.up().url,
    }
    pool.cli("cert", "proxy", "--hours", 2, env=alice)
    shown = pool.cli("cert", "show", env=alice).stdout
    assert f"Identity  {name}\nKind      proxy\n" in shown
    assert "(in 2.0 hours)" in shown
    assert "Problem" not in shown

    pool.cli("cert", "host")  # A renewal keeps the names.
    assert pool.json("cert", "show", pool.home.host_credential)["hosts"] == ["127.0.0.1", "head.example"]
    assert "Registry" in pool.cli("services", env=alice).stdout

    def ask(method, **options):
        trust = ssl.create_default_context(capath=pool.home.trusted)
        with contextlib.closing(HTTPSConnection(pool.url.partition("//")[2], context=trust)) as connection:
            connection.request(method, "/session", **options)
            return connection.getresponse().read().decode()

    code = pool.cli("open", "--print", env=alice).stdout.strip().partition("#login=")[2]
    session = {"Authorization": f"Bearer {json.loads(ask('POST', body=code))['token']}"}
    assert "alice@lab.example" in ask("GET", headers=session | {"Origin": pool.url})
    assert "may not call" in ask("GET", headers=session | {"Origin": pool.url.replace("https", "http")})

    pool.cli("cert", "revoke", name)
    eventually(lambda: "was revoked at" in pool.popen("services", env=alice).communicate()[1])
    assert "was revoked at" in ask("GET", headers=session)
    assert [one["identity"] for one in pool.json("cert", "list") if one["revoked"]] == [name]
    assert "was revoked at" in pool.json("cert", "show", "proxy")["problem"]


def test_a_locked_key_is_asked_for_only_to_make_a_proxy(pool, tmp_path):
    grid = Grid(tmp_path)
    (alice := grid.user("alice")).write(certificate := tmp_path / "cert.pem", key := tmp_path / "key.pem")
    locked = serialization.BestAvailableEncryption(b"open sesame")
    key.write_bytes(
        alice.key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked)
    )
    environment = {"X509_USER_CERT": str(certificate), "X509_USER_KEY": str(key)}
    options = {"env": environment, "start_new_session": True}  # With no terminal, it reads standard input.
    assert "is wrong" in pool.cli("cert", "proxy", "--out", "p", input="no\n", expect=2, **options).stderr
    pool.cli("cert", "proxy", "--out", "p", "--limited", input="open sesame\n", **options)
    assert pki.verify_chain(pki.Credential.read(pool.folder / "p").chain, grid.trust).limited
    assert json.loads(pool.cli("cert", "show", "p", "--json").stdout)["kind"] == "limited proxy"
    assert "would replace" in pool.cli("cert", "proxy", "--out", key, expect=2, **options).stderr
