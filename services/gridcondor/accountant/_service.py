import json
import logging
import time
from dataclasses import astuple, replace

from gridcondor.accountant._accounts import Account, Factors, aged, claim_on_the_pool
from gridcondor.accountant._base import BaseAccountant, checked_factor, checked_user
from gridcondor.classad import ClassAd
from gridcondor.common.groups import NO_GROUP, Groups
from gridcondor.common.pages import page_of
from gridcondor.messages import accounting
from gridcondor.messages.common import Ad, AdPage
from gridcondor.policy import Policy
from gridcontainer.hosting import Container, jumped, operation, service_data, sliced
from gridcontainer.messages.ogsi import Done
from gridcontainer.security import Caller, Level

MAX_ACCOUNTS = 100_000
_SAVE_SECONDS = 10  # A sync for every cycle would hold up matchmaking.
_REPORT_LASTS_SECONDS = 300  # The Negotiator reports more often, so after this it has stopped.
_SPAN = 1e-30, 1e30  # Of a priority, which is divided by.

_SCHEMA = [
    "CREATE TABLE accounts (name TEXT PRIMARY KEY, set_factor REAL, figures TEXT NOT NULL) WITHOUT ROWID"
]

log = logging.getLogger(__name__)


class Accountant(BaseAccountant):
    """The built-in pool's. A subclass of the same name that overrides `priority` takes its place."""

    def __init__(self, container: Container, path: str) -> None:
        super().__init__(container, path)
        policy = Policy.of(container)
        self._groups = Groups(policy)
        self._factors = Factors(policy, self._groups)
        self._half_life = policy.number("PRIORITY_HALFLIFE", 86_400, least=0.001)
        self._accounts: dict[str, Account] = {}
        self._set_factors: dict[str, float] = {}
        self._using: set[str] = set()
        self._unsaved: set[str] = set()
        self._pool_weight = 0.0
        self._jumped = jumped()
        container.store.migrate("accounts", _SCHEMA)

    def priority(self, account: Account) -> float:
        """A lower one gets more of the pool. This runs on the container's loop, so it must not block."""
        return account.real_priority * account.factor

    async def start(self) -> None:
        for name, factor, figures in self.container.store.read("SELECT * FROM accounts"):
            if factor:
                self._set_factors[name] = factor
            stored = Account(name, factor or self._factors.of(name), *json.loads(figures))
            self._accounts[name] = replace(stored, slots=0, weight=0.0)

    async def stop(self) -> None:
        if not self.container.store.failure:
            self._record({})
            self._save()

    def _account(self, name: str) -> Account:
        if jump := jumped() - self._jumped:  # Nobody has used a slot in the time that the clock has skipped.
            self._jumped += jump
            self._accounts = {
                key: replace(one, as_of=one.as_of + jump) for key, one in self._accounts.items()
            }
        now = time.time()
        return aged(
            self._accounts.get(name) or Account(name, self._factors.of(name), as_of=now), now, self._half_life
        )

    def _keep(self, account: Account) -> None:
        if account.name not in self._accounts and len(self._accounts) >= MAX_ACCOUNTS:
            self._forget_idle_ones()
        self._accounts[account.name] = account
        if not self._unsaved:
            self.container.deadlines.set((Accountant, "save"), time.time() + _SAVE_SECONDS, self._save)
        self._unsaved.add(account.name)

    def _forget_idle_ones(self) -> None:
        """Jobs can name any submitter, so there is no end of them."""
        idle = self._accounts.keys() - self._using - self._set_factors.keys()
        for name in sorted(idle, key=lambda name: self._accounts[name].last_used)[: MAX_ACCOUNTS // 10]:
            del self._accounts[name]
            self._unsaved.discard(name)
            self.container.store.write("DELETE FROM accounts WHERE name = ?", (name,))

    def _save(self) -> None:
        rows = [
            (name, self._set_factors.get(name), json.dumps(astuple(self._accounts[name])[2:]))
            for name in self._unsaved
        ]
        self._unsaved.clear()
        if rows:
            self.container.store.write_many("INSERT OR REPLACE INTO accounts VALUES (?, ?, ?)", rows)

    def _record(self, usage: dict[str, accounting.Usage]) -> None:
        before, self._using = self._using, {name for name, one in usage.items() if one.slots}
        for name in before | self._using:
            now = usage.get(name) or accounting.Usage(name, 0, 0.0)
            self._keep(replace(self._account(name), slots=now.slots, weight=now.weight))
        if self._using:
            lapses = time.time() + _REPORT_LASTS_SECONDS
            self.container.deadlines.set((Accountant, "report"), lapses, lambda: self._record({}))

    def _priority(self, account: Account) -> float:
        try:
            if (priority := float(self.priority(account))) >= 0:
                return min(max(priority, _SPAN[0]), _SPAN[1])
            log.error("the priority of %s is %r, which is not a number of 0 or more", account.name, priority)
        except Exception as error:  # A subclass's mistake must not stop the pool.
            log.error("the priority of %s cannot be had: %r", account.name, error)
        return Accountant.priority(self, account)

    @operation(Level.NEGOTIATOR)
    async def record_usage(self, request: accounting.RecordUsage, caller: Caller) -> accounting.Standings:
        self._pool_weight = request.pool_weight
        self._record({one.submitter: one for one in request.usages})
        standings = []
        for one in request.usages:
            priority = self._priority(account := self._account(one.submitter))
            standings.append(
                accounting.Standing(one.submitter, priority, claim_on_the_pool(priority, account.factor))
            )
        return accounting.Standings(tuple(standings))

    @operation(Level.READ)
    async def query_priorities(self, request: accounting.QueryPriorities, caller: Caller) -> AdPage:
        ads = {name: self._ad(self._account(name)) async for name in sliced(list(self._accounts))}
        ads |= self._group_ads(ads)
        names = sorted(name for name in ads if name > (request.cursor or ""))
        return await page_of(request, ((name, ads[name]) for name in names))

    def _ad(self, account: Account) -> ClassAd:
        group = self._groups.get(self._groups.of(account.name))
        return ClassAd(
            {
                "MyType": "Accounting",
                "Name": account.name,
                "IsAccountingGroup": False,
                "AccountingGroup": group.name if group else NO_GROUP,
                "Priority": self._priority(account),
                "PriorityFactor": float(account.factor),
                "ResourcesUsed": account.slots,
                "WeightedResourcesUsed": account.weight,
                "AccumulatedUsage": account.slot_seconds,
                "WeightedAccumulatedUsage": account.weighted_seconds,
                "BeginUsageTime": int(account.first_used),
                "LastUsageTime": int(account.last_used),
            }
        )

    def _group_ads(self, members: dict[str, ClassAd]) -> dict[str, ClassAd]:
        sums = ("ResourcesUsed", "WeightedResourcesUsed", "AccumulatedUsage", "WeightedAccumulatedUsage")
        ads, quotas = {}, self._groups.quotas(self._pool_weight)
        for key, group in self._groups.items():
            ad = ads[key] = ClassAd({"MyType": "Accounting", **dict.fromkeys(sums, 0)})
            ad.update(Name=group.name, AccountingGroup=group.name, IsAccountingGroup=True)
            ad["ConfigQuota"] = group.fraction if group.quota is None else group.quota
            ad.update(EffectiveQuota=quotas[key], SurplusPolicy="byquota" if group.accepts_surplus else "no")
        for name, member in members.items():
            key = self._groups.of(name)
            while key:
                ads[key].update({one: ads[key].get_float(one) + member.get_float(one) for one in sums})
                key = self._groups[key].parent
        return {ad.get_str("Name"): ad for ad in ads.values()}

    @operation(Level.ADMINISTRATOR)
    async def set_priority_factor(self, request: accounting.SetPriorityFactor, caller: Caller) -> Done:
        name, factor = self._known_or_checked(request.user), checked_factor(request)
        self._set_factors[name] = factor
        self._keep(replace(self._account(name), factor=factor))
        self._save()
        return Done()

    @operation(Level.ADMINISTRATOR)
    async def reset_usage(self, request: accounting.ResetUsage, caller: Caller) -> Done:
        if self._known_or_checked(request.user) not in self._accounts:
            raise accounting.UnknownUser(f"there is no account for {request.user}")
        self._keep(
            replace(self._account(request.user), slot_seconds=0.0, weighted_seconds=0.0, first_used=0.0)
        )
        self._save()
        return Done()

    def _known_or_checked(self, user: str) -> str:
        return user if user in self._accounts else checked_user(user)

    @service_data
    def rules(self, caller: Caller) -> Ad:
        return Ad.typed(ClassAd({"PRIORITY_HALFLIFE": self._half_life, **self._factors.knobs}))
