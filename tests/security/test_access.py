"""The rules in [access], the site's callout, and the audit's bounds."""

import json
import os
import threading

import pytest

from gridcontainer import ServiceFault
from gridcontainer.hosting import _guard
from gridcontainer.security import AccessSettings, Audit, Identity, Level
from gridcontainer.soap import NotAuthorized
from tests.pool import eventually

RULES = AccessSettings(
    read=["*@example.org"],
    write=["*@physics.example.org", "[x]?@example.org"],
    daemon=["node*@example.org"],
    administrator=["ada@example.org"],
    deny=["mallory@*"],
    portals={"ada@example.org": ["*@guests.org"]},
)
CERTIFICATE = Identity("SSL", "/CN=someone")
questions, released = [], threading.Event()


def callout(question):
    questions.append(dict(question))
    if question["user"].startswith("hang"):
        released.wait()
    return {"ada": True, "bob": "not today", "eve": None, "hang": True}[question["user"].partition("@")[0]]


@pytest.mark.parametrize(
    ("user", "identity", "client", "levels"),
    [
        ("bob@example.org", CERTIFICATE, None, "read"),
        ("x1@example.org", CERTIFICATE, None, "read"),
        ("[x]?@example.org", CERTIFICATE, None, "read write"),
        ("bob@physics.example.org", CERTIFICATE, None, "read write"),
        ("node7@example.org", CERTIFICATE, None, "daemon read write"),
        ("ada@example.org", CERTIFICATE, None, "administrator read write"),
        ("ada@example.org", Identity("SSL", "", limited=True), None, "read write"),
        ("ada@example.org", Identity("SCITOKENS", "", ceiling=frozenset({Level.READ})), None, "read"),
        ("bob@example.org", Identity("SCITOKENS", "", ceiling=frozenset({Level.WRITE})), None, "read"),
        ("bob@elsewhere.org", Identity("TOKEN", "", frozenset({Level.OWNER})), None, "owner read"),
        ("ada@example.org", CERTIFICATE, "eve@guests.org", "read write"),
    ],
)
def test_the_levels_of_a_user(user, identity, client, levels):
    caller = RULES.caller(identity, user, "", on_behalf_of=client)
    assert (caller.name, sorted(level.value for level in caller.levels)) == (client or user, levels.split())


@pytest.mark.parametrize(
    ("user", "identity", "client", "words"),
    [
        ("bob@example.org.evil.test", CERTIFICATE, None, "no list in .access. gives them a level"),
        ("bob@evil.test@example.org", CERTIFICATE, None, "not of the form"),
        ("root", CERTIFICATE, None, "not of the form"),
        ("mallory@example.org", Identity("TOKEN", "", frozenset(Level)), None, "access.deny"),
        ("bob@example.org", Identity("SCITOKENS", "", ceiling=frozenset()), None, "not for any level"),
        ("bob@example.org", CERTIFICATE, "eve@guests.org", "may not act for"),
        ("ada@example.org", CERTIFICATE, "bob@example.org", "may not act for"),
        ("ada@example.org", CERTIFICATE, "*@guests.org", "may not act for"),
        ("ada@example.org", CERTIFICATE, "mallory@guests.org", "access.deny"),
    ],
)
def test_who_is_refused(user, identity, client, words):
    with pytest.raises(NotAuthorized, match=words):
        RULES.caller(identity, user, "", on_behalf_of=client)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('write = ["alice"]', "access.write: 'alice' is not user@domain"),
        ('portals = {"*@example.org" = ["a@b"]}', "a portal is one user"),
        ('callout = "no.such:thing"', "access.callout: cannot load"),
        ('callout = "os:sep"', "not a function"),
    ],
)
def test_a_bad_rule_is_refused_with_its_place(gridcontainer_sandbox, line, words):
    with pytest.raises(ValueError, match=f"config.toml:2: .*{words}"):
        gridcontainer_sandbox.configure(f"[access]\n{line}")


def test_deny_takes_effect_at_a_reload_and_stops_subscriptions(gridcontainer_sandbox, consumer):
    sandbox = gridcontainer_sandbox
    factory = sandbox.connect("PullPointFactory", caller="bob")
    sandbox.connect("Registry", caller="bob").Subscribe({"Address": consumer.url})
    factory.create()
    count = len(consumer.wait(2))
    sandbox.configure('[access]\ndeny = ["bob@*"]')
    with pytest.raises(ServiceFault, match=r"refused by access\.deny"):
        factory.create()
    sandbox.connect("PullPointFactory").create()
    listed = sandbox.connect("Registry").listServices()["service"]
    subscription = sandbox.connect(
        next(one["handle"] for one in listed if one["name"].startswith("Subscription/"))
    )
    assert "access.deny" in eventually(lambda: subscription.service_data("deliveryError"))
    assert len(consumer.notes) == count


def test_the_callout_may_refuse_and_a_broken_one_lets_nobody_in(gridcontainer_sandbox, monkeypatch):
    sandbox = gridcontainer_sandbox
    monkeypatch.setattr(_guard, "CALLOUT_SECONDS", 0.5)
    sandbox.configure(f'[access]\ncallout = "{__name__}:callout"')

    def outcome(name):
        try:
            return sandbox.connect("PullPointFactory", caller=name).create().handle
        except ServiceFault as fault:
            return f"{fault}"

    assert outcome("ada").startswith("gsh://")
    asked = next(one for one in questions if one["operation"] == "createService")
    assert (asked["user"], asked["service"], asked["levels"]) == (
        "ada@localhost",
        "PullPointFactory",
        {"read", "write"},
    )
    assert outcome("bob").endswith("to bob@localhost: not today")
    assert outcome("eve").endswith("to eve@localhost")
    for name in "unknown", "hang":
        assert "gave no answer" in outcome(name)
    released.set()
    assert sandbox.connect("PullPointFactory").create().handle


def test_an_instance_keeps_its_owner_and_one_user_cannot_make_them_all(gridcontainer_sandbox):
    sandbox = gridcontainer_sandbox
    sandbox.configure("[quotas]\ninstances = 1")
    factory = sandbox.connect("PullPointFactory", caller="ada")
    point = factory.create()
    sandbox.restart()
    with pytest.raises(ServiceFault, match="does not belong to bob@localhost"):
        sandbox.connect(point.handle, caller="bob").service_data("messageCount")
    with pytest.raises(ServiceFault, match="limit of 1 instances of PullPoint for one user"):
        factory.create()
    assert sandbox.connect("PullPointFactory", caller="bob").create().handle
    point.destroy()
    assert factory.create().handle != point.handle


def test_a_flood_of_refusals_is_counted_and_text_stays_on_its_line(tmp_path):
    audit = Audit(tmp_path / "audit.log")
    for _ in range(500):
        audit.record(None, "refused", reason='"\n{"outcome": "done"} 100%s' + "x" * 5000)
    audit.close()
    records = [json.loads(line) for line in (tmp_path / "audit.log").read_text().splitlines()]
    assert {record["outcome"] for record in records} == {"refused"}
    assert len(records) < 100
    assert sum(record.get("omitted", 1) for record in records) == 500
    assert len(records[0]["reason"]) == 1000


def test_the_audit_is_rotated_before_a_file_passes_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr("gridcontainer.security._audit.FILE_BYTES", 1000)
    for first in 0, 20:  # The second finds a file that is partly full.
        audit = Audit(tmp_path / "audit.log")
        for number in range(first, first + 20):
            audit.record(None, "done", number=number + 1)
        audit.close()
    files = sorted(tmp_path.iterdir(), reverse=True)
    numbers = [json.loads(line)["number"] for file in files for line in file.read_text().splitlines()]
    assert numbers == list(range(1, 41))
    assert {900 < file.stat().st_size <= 1000 for file in files[:-1]} == {True}


def test_a_record_that_only_half_fits_on_the_disk_is_written_whole_and_later(tmp_path, monkeypatch):
    def numbers():
        return [json.loads(line)["number"] for line in (tmp_path / "audit.log").read_text().splitlines()]

    audit, write = Audit(tmp_path / "audit.log"), os.write
    audit.record(None, "done", number=1)
    with monkeypatch.context() as full:
        full.setattr(os, "write", lambda descriptor, data: write(descriptor, data[:10]))
        audit.record(None, "done", number=2)
    assert numbers() == [1]
    audit.record(None, "done", number=3)
    assert numbers() == [1, 2, 3]
    audit.close()


def test_a_subscription_to_anothers_instance_stops_with_the_right_to_it(gridcontainer_sandbox):
    sandbox = gridcontainer_sandbox
    sandbox.configure('[access.portals]\n"portal@localhost" = ["ada@localhost"]')
    point = sandbox.connect("PullPointFactory", caller="ada").create()
    subscription = sandbox.capture(sandbox.connect(point.handle, caller="portal"))
    assert subscription.pull() == []
    sandbox.configure("")
    sandbox.restart()
    with pytest.raises(ServiceFault, match="does not belong to portal@localhost"):
        subscription.pull()
