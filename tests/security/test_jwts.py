import asyncio
import json
import time
from types import SimpleNamespace

import jwt
import pytest

from gridcontainer.security import EVERY_LEVEL, jwts
from gridcontainer.security.jwts import _public
from gridcontainer.server._logins import IdTokenSettings, LoginSettings
from gridcontainer.settings import Settings, SettingsError
from gridcontainer.soap import NotAuthorized, Unavailable
from tests.container.wire import Wire, envelope
from tests.pki import Grid, key
from tests.pool import Pool, eventually
from tests.security.issuer import AUDIENCE, DISCOVERY, Issuer, key_set, new_key

# Made by condor_token_create 23.9.6, from two key files with this content. One byte unscrambles to NUL.
CONDOR_KEY = bytes([*range(1, 21), 0xDE, *range(22, 65)])
ALICES = (  # -identity alice@pool.test
    "eyJhbGciOiJIUzI1NiIsImtpZCI6IlBPT0wifQ.eyJpYXQiOjE3OTgyMTM3NjAsImlzcyI6InBvb2wudGVzdCIsImp0aSI6ImU4Z"
    "jYwNGQ5MDkyNjUzMzBjYTExMDRlNmZmMTBkZWZjIiwic3ViIjoiYWxpY2VAcG9vbC50ZXN0In0.ZIFMNvIZQOX5hHhgEpvcjV8WS"
    "dgs3ePJywdm7i9AAPI"
)
BOBS = (  # -identity bob@pool.test -key site -authz READ
    "eyJhbGciOiJIUzI1NiIsImtpZCI6InNpdGUifQ.eyJpYXQiOjE3OTgyMTM3NjAsImlzcyI6InBvb2wudGVzdCIsImp0aSI6IjMwO"
    "GNjOGI3NTZlOTgxZDc5OGFiMTI3OTVjYmNkMTRkIiwic2NvcGUiOiJjb25kb3I6XC9SRUFEIiwic3ViIjoiYm9iQHBvb2wudGVzd"
    "CJ9.cRjXhV2ayvLAR8J-tqsv1kuD8r3s8GJ8I7vgx9EPAEA"
)
CAROLS = (  # -identity carol -lifetime 1
    "eyJhbGciOiJIUzI1NiIsImtpZCI6IlBPT0wifQ.eyJleHAiOjE3OTgyMTM3NjEsImlhdCI6MTc5ODIxMzc2MCwiaXNzIjoicG9vb"
    "C50ZXN0IiwianRpIjoiMmU1OGY5MDk5ZWFiNjBlYmMzNmViZjBiMGNjMTk4ODQiLCJzdWIiOiJjYXJvbCJ9.UaAB54RAmMwy-6hS"
    "9TTj9FHw7M8oV1hzrjAYu0k8shM"
)
OIDC = "https://login.example.org"
NEEDS = {
    "read": ("<gc:listServices/>", "Registry"),
    "write": ("<wsnt:CreatePullPoint/>", "PullPointFactory"),
    "administrator": ("<gc:listTokens/>", "Master"),
}
ALL = " ".join(NEEDS)


def write_keys(folder, **contents):
    folder.mkdir(exist_ok=True)
    for name, content in contents.items():
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o600)
    return folder


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    return Grid(tmp_path_factory.mktemp("issuers"))


@pytest.fixture
def issuer(grid):
    yield (made := Issuer(grid.file(grid.host())))
    made.close()


@pytest.fixture(scope="module")
def site(tmp_path_factory, grid):
    pool, issuer = Pool(tmp_path_factory.mktemp("logins")), Issuer(grid.file(grid.host()))
    lines = (
        f"SCITOKENS {issuer.url},alice alice@example.org",
        r"SCITOKENS /^https:\/\/login\.example\.org,(.*)$/ \1@example.org",
        "IDTOKENS condor@pool.test robot@example.org",
    )
    keys = write_keys(pool.folder / "passwords.d", POOL=CONDOR_KEY, site=CONDOR_KEY, old=b"old key")
    pool.configure(f"""
        [container]
        services = []
        [tls]
        ca_directory = "{grid.folder}"
        [logins]
        mapfile = "{pool.write("mapfile", chr(10).join(lines))}"
        domain = "pool.test"
        [logins.issuers.grid]
        url = "{issuer.url}"
        audience = ["{AUDIENCE}", "ANY"]
        [logins.issuers.campus]
        url = "{OIDC}"
        audience = "{AUDIENCE}"
        keys = "{pool.write("jwks.json", json.dumps(key_set({"rsa": key("issuer")})))}"
        unscoped = "write"
        [idtokens]
        trust_domain = "pool.test"
        keys = "{keys}"
        revoked = ["lost"]
        [access]
        write = ["*@example.org", "*@pool.test"]
        administrator = ["alice@example.org", "alice@pool.test"]
    """)
    wire = Wire(pool).up()

    def outcome(token):
        """The levels that it can use, or why it is no login."""
        replies = {
            level: wire.post(envelope(body), to, {"Authorization": f"Bearer {token}"})
            for level, (body, to) in NEEDS.items()
        }
        if replies["read"].status != 200:
            assert replies["read"].status == 401
            return replies["read"].reason
        return " ".join(level for level, reply in replies.items() if reply.status == 200)

    def last_user():
        return json.loads((pool.home.path / "audit.log").read_text().splitlines()[-1])["user"]

    yield SimpleNamespace(pool=pool, issuer=issuer, keys=keys, outcome=outcome, last_user=last_user)
    issuer.close()
    pool.close()


@pytest.mark.parametrize(
    ("scope", "levels"),
    [
        ("condor:/READ", "read"),
        ("openid condor:/WRITE storage.read:/", "read write"),
        ("condor:/ADMINISTRATOR", ALL),
        ("compute.read compute.cancel", "read"),
        ("compute.create compute.modify compute.cancel", "read write"),
    ],
)
def test_scopes_limit_the_levels_that_the_rules_give(site, scope, levels):
    assert site.outcome(site.issuer.token(scope=scope)) == levels
    assert site.last_user() == "alice@example.org"
    assert site.issuer.requests == [DISCOVERY, "/jwks"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"exp": 86_400}, "expired at 1970-01-02"),
        ({"exp": None}, "has no exp"),
        ({"exp": "soon"}, "not a number"),
        ({"exp": float("nan")}, "expired"),
        ({"nbf": 2**40}, "not valid yet"),
        ({"aud": "https://other.example.org"}, "another audience"),
        ({"aud": None}, "has no aud"),
        ({"iss": "https://stranger.example.org"}, "not a configured issuer"),
        ({"iss": ["a"]}, "not a configured issuer"),
        ({"iss": OIDC}, "is not one of https://login"),
        ({"sub": None}, "has no sub"),
        ({"sub": 5}, "cannot be used"),
        ({"sub": "alice\n"}, "not printable"),
        ({"sub": "bob"}, "no SCITOKENS line"),
        ({"scope": None}, "allows nothing here"),
        ({"scope": "storage.read:/"}, "allows nothing here"),
        ({"scope": "compute.create"}, "allows nothing here"),
        ({"scope": ["condor:/WRITE"]}, "not a string"),
        ({"key": new_key()}, "signature is not its issuer's"),
        ({"algorithm": "none"}, "signed with a private key"),
        ({"algorithm": "HS256", "key": "k" * 32}, "signed with a private key"),
        ({"algorithm": "RS256", "key": key("issuer")}, "not for RS256"),
    ],
    ids=lambda value: value if isinstance(value, str) else "+".join(value),
)
def test_a_bad_token_is_told_why(site, options, cause):
    assert cause in site.outcome(site.issuer.token(**options))


def test_what_only_looks_like_a_token(site):
    for token in "..", "a.b.c", "e30.W10.AA", "\xe9.\xe9.\xe9":
        assert "not this container's" in site.outcome(token)


def test_a_token_cannot_bring_its_own_key(site, issuer):
    pointers = {
        "jku": f"{issuer.url}/jwks",
        "x5u": f"{issuer.url}/x5u",
        "jwk": key_set(issuer.keys)["keys"][0],
    }
    assert "signature is not" in site.outcome(issuer.token(iss=site.issuer.url, header=pointers))
    assert "not a configured issuer" in site.outcome(issuer.token())
    assert issuer.requests == []


def test_an_oidc_token_with_keys_from_a_file(site):
    def token(**claims):
        return site.issuer.token(None, key("issuer"), "PS256", **{"iss": OIDC, "scope": "openid", **claims})

    assert site.outcome(token()) == "read write"
    assert site.outcome(token(scope="condor:/READ")) == "read"
    assert site.outcome(token(sub="dave", scope="condor:/ADMINISTRATOR")) == "read write"
    assert "may not choose its domain" in site.outcome(token(sub="alice@pool.test"))
    site.pool.write("jwks.json", json.dumps(key_set({"next": key("user")})))
    eventually(lambda: "signature is not" in site.outcome(token()))


def idtoken(site, kid="POOL", signed_with=None, **claims):
    secret = jwts.read_signing_keys(site.keys)[0][signed_with or kid]
    return jwt.encode({"iss": "pool.test", "sub": "alice", **claims}, secret, headers={"kid": kid})


def test_idtokens_that_htcondor_made(site, monkeypatch):
    monkeypatch.setattr(jwt.api_jwt.PyJWT, "_validate_iat", lambda *arguments: None)  # Whatever the date is.
    monkeypatch.setattr(time, "time", lambda: 2.0**32)
    pool = jwts.Issuers([jwts.CondorPool("pool.test", site.keys, frozenset())])
    alice, bob = (asyncio.run(pool.identify(token)) for token in (ALICES, BOBS))
    assert (alice.method, alice.subject, alice.ceiling) == ("IDTOKENS", "alice@pool.test", EVERY_LEVEL)
    assert (bob.subject, [level.value for level in bob.ceiling]) == ("bob@pool.test", ["read"])
    with pytest.raises(NotAuthorized, match="expired"):
        asyncio.run(pool.identify(CAROLS))


def test_an_idtoken_names_its_user_unless_the_mapfile_does(site):
    assert (site.outcome(idtoken(site)), site.last_user()) == (ALL, "alice@pool.test")
    assert site.outcome(idtoken(site, "site", scope="condor:/READ")) == "read"
    assert site.outcome(idtoken(site, sub="condor@pool.test")) == "read write"
    assert site.last_user() == "robot@example.org"


def test_a_bad_idtoken_is_told_why(site):
    for token, cause in [
        (idtoken(site, exp=1), "expired"),
        (idtoken(site, jti="lost"), "has been revoked"),
        (idtoken(site, iss="other.test"), "not a configured issuer"),
        (idtoken(site, aud="elsewhere"), "another audience"),
        (idtoken(site, scope="condor:/ADVERTISE_STARTD"), "allows nothing here"),
        (idtoken(site, scope=""), "allows nothing here"),
        (idtoken(site, "POOL", signed_with="site"), "signature is not"),
        (idtoken(site, "../passwords.d/POOL", signed_with="POOL"), "is not in idtokens.keys"),
        (site.issuer.token(iss="pool.test"), "signed with HS256"),
    ]:
        assert cause in site.outcome(token)


def test_removing_a_signing_key_revokes_its_tokens(site):
    token = idtoken(site, "old")
    assert site.outcome(token) == ALL
    (site.keys / "old").unlink()
    eventually(lambda: "is not in idtokens.keys" in site.outcome(token))


@pytest.fixture
def client(grid, issuer, monkeypatch):
    """The container's side of `issuer`, with a clock that the test moves."""
    clock = SimpleNamespace(now=0, time=time.time, monotonic=lambda: clock.now)
    monkeypatch.setattr(_public, "time", clock)
    source = jwts.by_discovery(issuer.url, SimpleNamespace(ca_folders=lambda: (grid.folder,)))
    issuers = jwts.Issuers(
        [jwts.PublicIssuer(issuer.url, [AUDIENCE], frozenset(), source, asyncio.create_task)]
    )

    async def identify(tokens):
        outcomes = await asyncio.gather(*map(issuers.identify, tokens), return_exceptions=True)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        return [type(one) if isinstance(one, Exception) else True for one in outcomes]

    def at(moment, *tokens):
        clock.now = moment
        return asyncio.run(identify(tokens))

    return at


def test_keys_are_fetched_again_on_rotation_and_at_a_bounded_rate(client, issuer):
    old = issuer.token()
    assert client(0, old, old, old) == [True] * 3
    issuer.keys = {"second": new_key()}
    new, unknown = issuer.token("second"), [issuer.token(f"k{n}", new_key()) for n in range(20)]
    assert client(9, old, new, *unknown) == [True] + [NotAuthorized] * 21
    assert issuer.requests.count("/jwks") == 1
    assert client(10, new, *unknown) == [True] + [NotAuthorized] * 20
    assert client(11, old, new) == [NotAuthorized, True]
    issuer.keys = {"third": new_key()}
    assert client(909, new) + client(910, new) == [True, NotAuthorized]
    assert issuer.requests.count("/jwks") == 3


def test_keys_outlast_an_issuer_that_is_down_by_a_day(client, issuer):
    token = issuer.token()
    assert client(0, token) == [True]
    issuer.pages[DISCOVERY] = 503
    assert client(1000, token) + client(86_000, token) + client(87_000, token) == [True, True, Unavailable]
    issuer.pages.clear()
    assert client(87_010, token) == [True]


@pytest.mark.parametrize(
    ("path", "page", "cause"),
    [
        (DISCOVERY, 302, "answered 302"),
        (DISCOVERY, {"issuer": "https://other.example.org"}, "that of 'https://other"),
        (DISCOVERY, {"jwks_uri": "http://127.0.0.1:1/"}, "no jwks_uri that is https"),
        ("/jwks", [], "not a JSON object"),
        ("/jwks", {"keys": [{"kty": "oct", "k": "AAAA", "kid": "first"}, {"kty": "EC"}, 5]}, "not a JWK set"),
        ("/jwks", {"keys": "x" * 2**18}, "past the limit"),
    ],
    ids=["redirect", "other issuer", "plain", "list", "secret", "large"],
)
def test_an_issuer_that_answers_badly(client, issuer, caplog, path, page, cause):
    issuer.pages[path] = {"issuer": issuer.url, **page} if isinstance(page, dict) else page
    assert (client(0, issuer.token()), cause in caplog.text) == ([Unavailable], True)
    assert "/elsewhere" not in issuer.requests


def test_an_issuer_must_prove_its_name(issuer, tmp_path):
    source = jwts.by_discovery(issuer.url, SimpleNamespace(ca_folders=lambda: (tmp_path,)))
    with pytest.raises(ValueError, match="certificate verify failed"):
        asyncio.run(source.load())
    assert issuer.requests == []


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('url = "http://a"\naudience = "b"', "3: logins.issuers.one: url must be the https URL"),
        ('url = "https://a"', "3: logins.issuers.one: audience must be"),
        ('url = "https://a"\naud = "b"', "aud is not one of url, audience"),
        ('url = "https://a"\naudience = "b"\nunscoped = ["all"]', "unscoped has all"),
        ('url = "https://a"\naudience = "b"\nkeys = "HERE/empty"', "empty: it is not JSON"),
        ('url = "https://a"\naudience = "b"\n[logins.issuers.two]\nurl = "https://a"', "has the same url"),
        ('[idtokens]\nkeys = "HERE"', "5: idtokens.keys: needs idtokens.trust_domain"),
        ('[idtokens]\ntrust_domain = "a"\nkeys = "HERE/absent"', "No such file"),
        ('[idtokens]\ntrust_domain = "a"\nkeys = "HERE/blank"', "POOL: a key must have from 1"),
        ('[idtokens]\ntrust_domain = "a"\nkeys = "HERE/open"', "open to other accounts"),
    ],
)
def test_bad_settings(tmp_path, text, error):
    write_keys(tmp_path / "blank", POOL=b"")
    (write_keys(tmp_path / "open", POOL=CONDOR_KEY) / "POOL").chmod(0o644)
    (tmp_path / "empty").touch()
    text = f'[logins]\nmapfile = "HERE/empty"\n[logins.issuers.one]\n{text}'
    (config := tmp_path / "config.toml").write_text(text.replace("HERE", str(tmp_path)))
    table = ("idtokens", IdTokenSettings) if "[idtokens]" in text else ("logins", LoginSettings)
    with pytest.raises(SettingsError, match=error):
        Settings(config).table(*table)
