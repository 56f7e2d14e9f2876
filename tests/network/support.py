"""Pools of several real containers, each at a loopback address of its own."""

import contextlib
import itertools
import textwrap
import time

from gridcondor.messages.common import AdFormat
from gridcondor.messages.matchmaking import QueryAds
from gridcontainer.client.joining import Secret
from gridcontainer.messages.core import InviteMember, ListMembers
from gridcontainer.security import account_name, pki
from tests.pki import key
from tests.pool import Pool, eventually

_DAY = 86_400
_numbers = itertools.count(2)


def until(condition, timeout=60):
    """As `eventually`, but it asks seldom, to leave the processors to the pool."""
    return eventually(lambda: condition() or time.sleep(0.1), timeout)


class Cluster:
    """One pool. Its containers are `Pool`s, each with its `name` in the pool."""

    def __init__(self, root):
        self._root, self._stack = root, contextlib.ExitStack()
        self.head = None

    def close(self):
        self._stack.close()

    def machine(self, name=None):
        number = next(_numbers)
        (root := self._root / f"machine{number}").mkdir()
        pool = self._stack.enter_context(contextlib.closing(Pool(root)))
        pool.name = name or f"127.0.{number // 250}.{number % 250 + 2}"
        return pool

    def manager(self, *roles, slots=None, policy="", config="", on=None):
        """The manager, with any further roles, up."""
        self.head = pool = on or self.machine()
        roles = ["manager", *(role for role in roles if role != "manager")]
        _configure(pool, pool.name, roles, slots, policy, config)
        subject = pki.parse_dn(f"/O={pool.name}/CN=CA")
        authority = pki.Authority.create(pool.home.authority, subject, key(f"CA {pool.name}"), _DAY)
        authority.publish(pool.home.trusted)
        name, own = authority.name_for("Hosts", pool.name), key("host")
        certificate = authority.issue(name, own.public_key(), _DAY, [pool.name])
        pki.Credential((certificate,), own).write(pool.home.host_credential)
        return pool.up()

    def secret(self, name, *roles, users=()):
        made = self.head.client.call("Master", InviteMember((name,), roles, users))
        return Secret(made.url, made.authority, made.token, ",".join(roles)).text()

    def member(self, *roles, slots=None, policy="", config="", nat=False, on=None):
        """One that has joined, by default to execute. With `nat`, nobody can dial it."""
        pool, roles = on or self.machine(), roles or ("execute",)
        _configure(pool, "127.0.0.1" if nat else pool.name, roles, slots, policy, config)
        pool.cli("join", self.secret(pool.name, *roles))
        return pool

    def ads(self, ad_type="Machine", constraint=None):
        query = QueryAds(ad_type, constraint, format=AdFormat.JSON)
        return self.head.client.call("Collector", query).parsed()

    def machines(self):
        return {ad["Machine"] for ad in self.ads()}

    def linked(self):
        return {one.name for one in self.head.client.call("Master", ListMembers()).members if one.linked}


def _configure(pool, host, roles, slots, policy, config):
    tables = [f'[container]\nhost = "{host}"\nroles = {list(roles)}', textwrap.dedent(config)]
    if "[accounts]" not in config and set(roles) != {"manager"}:
        tables.append(f'[accounts]\nshared = "{account_name()}"')
    if slots:
        tables.append(f"[startd]\ncpus = {slots}")
    if policy:
        tables.append(f'[policy]\nfile = "{pool.write("policy.conf", policy)}"')
    pool.configure("\n".join(tables))
