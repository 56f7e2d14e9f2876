"""A pool on a simulated clock, which the Negotiator's and the Accountant's own decisions share out."""

import random
from collections import Counter
from dataclasses import replace

from gridcondor.accountant._accounts import Account, aged, claim_on_the_pool
from gridcondor.classad import ClassAd, parse_expr
from gridcondor.common.submitters import submitter_on
from gridcondor.messages.accounting import Standing
from gridcondor.messages.claims import Preemption
from gridcondor.negotiator._matchmaking import Demand, Round
from gridcondor.negotiator._preemption import Preempting
from gridcondor.negotiator._rules import Rules
from gridcondor.policy import Policy


def rules_in(folder, text=""):
    (folder / "policy").write_text(text)
    return Rules(Policy(str(folder / "policy")))


def ad(**values):
    """A string is an expression."""
    return ClassAd({name: parse_expr(one) if isinstance(one, str) else one for name, one in values.items()})


def slot(name, user=None, **values):
    made = ad(**{"Requirements": True, "Cpus": 1, **values})
    made.update(Name=name, State="Claimed" if user else "Unclaimed")
    made.update({"RemoteUser": user} if user else {})
    return made


def demand(user, count, **values):
    job = ad(**{"Requirements": True, **values})
    job["User"] = user
    return Demand(job, count)


def negotiate(rules, slots, demands, **priorities):
    """Fills in the demands' slots, and returns the evictions. A priority is 1 unless it is given."""
    names = {one.submitter for one in demands} | set(map(submitter_on, slots))
    standings = {name: Standing(name, priorities.get(name, 1), 1 / priorities.get(name, 1)) for name in names}
    return decide(rules, slots, demands, standings)


def decide(rules, slots, demands, standings):
    current = Round(slots, rules, standings)
    list(current.match(demands))
    preempting = Preempting(current)
    list(preempting.choose(demands))
    return preempting.evictions


class Simulation:
    """Each user always has jobs waiting. A claim goes on to its user's next job unless it is to yield."""

    STEP = 300

    def __init__(self, rules, size, half_life):
        self.rules, self.half_life, self.now = rules, half_life, 0
        self.accounts = {}
        self.users = dict.fromkeys(f"slot{number}" for number in range(size))
        self.ends, self.yielding = {}, set()
        self.random = random.Random(6)

    def join(self, user, factor):
        self.accounts[user] = Account(user, factor, as_of=self.now)

    def run(self, seconds):
        """Returns the slot-seconds that each user got meanwhile."""
        got = Counter()
        for _ in range(seconds // self.STEP):
            self._cycle()
            using = Counter(self.users.values())
            self.now += self.STEP
            for user, account in self.accounts.items():
                account = replace(account, slots=using[user], weight=using[user])
                self.accounts[user] = aged(account, self.now, self.half_life)
                got[user] += using[user] * self.STEP
        return got

    def _cycle(self):
        for name in [name for name, end in self.ends.items() if end <= self.now]:
            self._start(name, None if name in self.yielding else self.users[name])
        standings = {}
        for user, account in self.accounts.items():
            priority = account.real_priority * account.factor
            standings[user] = Standing(user, priority, claim_on_the_pool(priority, account.factor))
        demands = [demand(user, 1000) for user in self.accounts]
        slots = [slot(name, user) for name, user in self.users.items()]
        for eviction in decide(self.rules, slots, demands, standings):
            assert eviction.reason is Preemption.YIELD
            self.yielding.add(eviction.slot["Name"])
        for one in demands:
            for given in one.slots:
                self._start(given["Name"], one.submitter)

    def _start(self, name, user):
        self.users[name], self.ends[name] = user, self.now + self.random.uniform(300, 3600)
        self.yielding.discard(name)
