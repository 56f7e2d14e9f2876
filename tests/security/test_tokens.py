"""Tokens that the container issues."""

import json
from datetime import datetime

import pytest

from gridcontainer.client import Client
from gridcontainer.messages.core import IssueToken, ListServices, ListTokens, RevokeTokens
from gridcontainer.soap import InvalidRequest, NotAuthorized
from tests.container.wire import Wire, from_now
from tests.pool import Pool, eventually


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    pool = Pool(tmp_path_factory.mktemp("tokens"))
    pool.configure("[container]\nservices = []")
    Wire(pool).up()
    yield pool
    pool.close()


def refusal(pool, token, service="Registry", request=None):
    client = Client(url=pool.url, token=token)
    try:
        client.call(service, request or ListServices())
    except NotAuthorized as refused:
        return refused.description
    finally:
        client.close()
    return None


def listed(pool):
    return [one.id for one in pool.client.call("Master", ListTokens()).tokens]


def test_the_verbs(pool):
    issued = pool.json("token", "issue", "ann@example.org", "--level", "ADMINISTRATOR", "--days", 2)
    token, other = issued.pop("token"), pool.cli("token", "issue", "ann@example.org").stdout.strip()
    assert (issued["user"], issued["levels"]) == ("ann@example.org", ["administrator"])
    assert datetime.fromisoformat(issued["expires"]).timestamp() == pytest.approx(from_now(172_800), abs=100)
    assert refusal(pool, token, "Master", ListTokens()) is None
    assert "lacks the administrator level" in refusal(pool, other, "Master", ListTokens())
    assert issued in pool.json("token", "list")

    assert issued["id"] in pool.cli("token", "revoke", token).stdout
    assert ("revoked" in refusal(pool, token), refusal(pool, other)) == (True, None)
    assert "no token has the id" in pool.cli("token", "revoke", issued["id"], expect=1).stderr
    assert [one["levels"] for one in pool.json("token", "revoke", "ann@example.org")] == [["write"]]
    assert "revoked" in refusal(pool, other)


def test_a_token_expires(pool):
    issued = pool.client.call("Master", IssueToken("bea@example.org", (), 0.2))
    assert "of bea@example.org has expired" in eventually(lambda: refusal(pool, issued.token))
    assert issued.summary.id not in listed(pool)


def test_the_id_alone_or_with_another_secret_is_no_token(pool):
    mine, theirs = (pool.user(f"{name}@example.org").rpartition("_") for name in ("cy", "di"))
    for token in theirs[0], f"{theirs[0]}_", f"{theirs[0]}_{mine[2]}", "gct_":
        assert "not this container's" in refusal(pool, token)


def test_tokens_and_revocations_survive_a_crash_and_no_secret_is_on_disk(pool):
    kept, revoked = pool.user("ed@example.org"), pool.user("flo@example.org")
    pool.client.call("Master", RevokeTokens("flo@example.org"))
    before = listed(pool)
    pool.kill()
    Wire(pool).up()
    assert (listed(pool), refusal(pool, kept), "revoked" in refusal(pool, revoked)) == (before, None, True)
    stored = b"".join(path.read_bytes() for path in pool.home.path.iterdir() if path.is_file())
    assert b"ed@example.org" in stored
    assert not any(token.rpartition("_")[2].encode() in stored for token in (kept, revoked))
    records = map(json.loads, (pool.home.path / "audit.log").read_text().splitlines())
    assert any(
        "flo@example.org" in one["summary"].values()
        for one in records
        if one.get("operation") == "issueToken"
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("root", ()), "user@domain"),
        (("*@example.org", ()), "user@domain"),
        (("a@b", ("everything",)), "is not one of read"),
        (("a@b", (), 0), "lifetime must be"),
        (("a@b", (), float("inf")), "lifetime must be"),
    ],
)
def test_a_bad_request_issues_nothing(pool, arguments, cause):
    before = listed(pool)
    with pytest.raises(InvalidRequest, match=cause):
        pool.client.call("Master", IssueToken(*arguments))
    assert listed(pool) == before
