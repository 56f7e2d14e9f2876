"""What a seed asks for: the machines, the jobs, a DAG, the users' orders and the faults."""

import math
from dataclasses import dataclass, field

from gridcondor.languages.submit import DEFAULT_LEASE
from gridcondor.messages.common import FileInfo

USERS = ("ann@sim", "bob@sim")
INPUT = FileInfo("input", data=b"what each job reads")
PROGRAM = "/bin/true"  # Never run: the simulated runner reads its arguments.
LONG_LEASE = 3 * DEFAULT_LEASE
POLICIES = {
    "none": "",
    "rank": 'RANK = TARGET.Owner =?= "bob"\nMAXJOBRETIREMENTTIME = 15',
    "short claims": "CLAIM_WORKLIFE = 10",
    "desktop": """
        START = KeyboardIdle > 10
        WANT_SUSPEND = true
        SUSPEND = KeyboardIdle < 6
        CONTINUE = KeyboardIdle > 10
        PREEMPT = Activity == "Suspended" && time() - EnteredCurrentActivity > 25
    """,
}
MESSAGE_FAULTS = {  # With the largest share of messages that each may strike.
    "lost request": 0.25,
    "lost reply": 0.25,
    "repeated": 0.8,
    "late request": 0.25,
    "late reply": 0.25,
}
MACHINE_FAULTS = {  # With their weights.
    "crash": 6,
    "partition": 4,
    "freeze": 2,
    "reboot": 1,
    "runner crash": 1,
    "service restart": 2,
    "shutdown": 1,
    "clock jump": 1,
    "owner": 2,
}


@dataclass
class Site:
    name: str
    roles: tuple[str, ...]  # manager, submit, shadows or execute.
    cpus: int = 0
    static: bool = False
    policy: str = "none"


@dataclass
class Work:
    """A cluster, or a DAG's node."""

    tag: str
    count: int
    cpus: int
    seconds: float
    lease: int
    failures: int  # So many of its first runs exit with 1.
    retries: int
    stubborn: bool = False  # It ignores SIGTERM.
    at_most_once: bool = False
    extra: str = ""
    nodes: int = 1  # Of a parallel job.
    user: str = USERS[0]
    at: float = 0.0
    parents: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()

    def text(self, *, node=False):
        return "\n".join(
            (
                f"executable = {PROGRAM}\ntransfer_executable = false\noutput = $(Cluster).$(Process).out",
                f"arguments = {self.tag}{' $(RETRY)' if node else ''}",
                f"request_cpus = {self.cpus}\njob_lease_duration = {self.lease}",
                "" if node else f"input = {INPUT.name}\nlog = log\nsubmit_event_notes = {self.tag}",
                f"max_retries = {self.retries}" if self.retries and not node else "",
                "at_most_once = true" if self.at_most_once else "",
                f"{self.extra}\nqueue {self.count}\n",
            )
        )


@dataclass
class Plan:
    sites: list[Site]
    stormy_seconds: float  # Then the faults stop.
    jobs: list[Work] = field(default_factory=list)
    nodes: list[Work] = field(default_factory=list)
    orders: list[tuple[float, str]] = field(default_factory=list)
    faults: list[tuple[float, str]] = field(default_factory=list)
    message_faults: dict[str, float] = field(default_factory=dict)
    long_outage: bool = False  # The first one lasts most of an hour, and every lease is longer still.

    def dag_text(self, *, inline=True):
        lines = []
        for node in self.nodes:
            description = f"{{\n{node.text(node=True)}}}" if inline else "node.sub"
            lines += [f"JOB {node.tag} {description}", f"RETRY {node.tag} {node.retries}"]
            lines += [f"PARENT {parent} CHILD {node.tag}" for parent in node.parents]
            for kind in node.scripts:
                code = "$RETURN" if kind == "POST" else "0"
                lines.append(f"SCRIPT {kind} {node.tag} {PROGRAM} {kind} {node.tag} {code}")
        return "\n".join([*lines, ""])

    def succeeds(self, node):
        """If nobody interferes."""
        parents = (one for one in self.nodes if one.tag in node.parents)
        return node.failures <= node.retries and all(map(self.succeeds, parents))


def make_plan(world, lacks):
    """Each history has only some kinds of fault, since one kind that is always on would hide the others."""
    dice = world.random
    plan = Plan(_sites(world), dice.uniform(10, 60))
    widest = max(1 if site.static else site.cpus for site in plan.sites)
    if world.chance(0.3):
        for number in range(dice.randint(2, 3)):
            node = _work(world, f"N{number}", widest)
            node.seconds = min(node.seconds, 8)
            node.parents = tuple(one.tag for one in plan.nodes if world.chance(0.6))
            node.scripts = tuple(kind for kind in ("PRE", "POST") if world.chance(0.15))
            plan.nodes.append(node)
    for number in range(dice.randint(0, 1) if plan.nodes else dice.randint(1, 3)):
        job = _work(world, f"J{number}", widest)
        job.user, job.at = dice.choice(USERS), number * dice.uniform(0, plan.stormy_seconds / 4)
        job.at_most_once = world.chance(0.25)
        if world.chance(0.1):
            job.seconds = math.inf
        elif world.chance(0.2):
            job.extra = dice.choice(_EXTRAS)
        elif "parallel jobs" not in lacks and sum(site.cpus for site in plan.sites) > 1 and world.chance(0.2):
            job.nodes, job.count, job.cpus, job.failures, job.extra = 2, 1, 1, 0, _PARALLEL
        plan.jobs.append(job)

    def moment():
        return dice.random() ** 2 * plan.stormy_seconds

    verbs = ("hold", "hold", "release", "remove", "vacate", "vacate", "submit again")
    plan.orders = [(moment(), dice.choice(verbs)) for _ in range(dice.choice((0, 0, 1, 2, 4)))]
    if kinds := [kind for kind in MACHINE_FAULTS if world.chance(0.6)]:
        chosen = dice.choices(kinds, [MACHINE_FAULTS[kind] for kind in kinds], k=dice.randint(1, 5))
        plan.faults = [(moment(), kind) for kind in chosen]
    for kind, most in MESSAGE_FAULTS.items():
        if world.chance(0.5):
            plan.message_faults[kind] = world.between(0.02, most)
    if world.chance(0.004):
        plan.long_outage = True
        for work in (*plan.jobs, *plan.nodes):
            work.lease = LONG_LEASE
    elif plan.jobs and world.chance(0.03):  # Owners come and go, over a job that outlasts them.
        for site in plan.sites:
            site.policy = "desktop"
        plan.jobs[0].seconds, plan.jobs[0].lease, plan.stormy_seconds = math.inf, DEFAULT_LEASE, 40
        plan.faults = [(dice.uniform(1, 8), "owner") for _ in range(2)]
        plan.faults += [(dice.uniform(8, 20), kind) for kind in ("crash", "crash", "clock jump", "partition")]
    return plan


_PARALLEL = """
    universe = parallel
    machine_count = 2
    +WantIOProxy = false
    +ParallelShutdownPolicy = "WAIT_FOR_ALL"
"""
_EXTRAS = (
    "hold = true",
    "max_materialize = 1",
    "periodic_release = NumHolds < 3",
    "on_exit_hold = NumJobCompletions < 2",
    "periodic_hold = JobStatus == 2 && NumHolds =?= undefined",
)


def _sites(world):
    dice = world.random

    def worker(name, *roles):
        policy = dice.choice(("none", "none", *POLICIES))
        return Site(name, (*roles, "execute"), dice.randint(1, 3), world.chance(0.3), policy)

    workers = [worker(f"worker{number}") for number in range(1, dice.choice((2, 3, 3)))]
    head = Site("head", ("manager", "submit"))
    match dice.randrange(10):
        case 0:
            return [worker("head", *head.roles)]
        case 1:
            return [worker("head", *head.roles), workers[0]]
        case 2 | 3:
            return [Site("head", ("manager",)), Site("desk", ("submit",)), *workers]
        case 4 | 5:
            return [head, Site("helper", ("shadows",)), *workers]
    return [head, *workers]


def _work(world, tag, widest):
    dice = world.random
    return Work(
        tag,
        count=dice.choice((1, 1, 2)),
        cpus=dice.randint(1, min(widest, 2)),
        seconds=dice.choice((0.01, 0.5, 5, 15, 30, 50)),
        lease=dice.choice((6, 10, 10, 20, 20, 60, DEFAULT_LEASE)),
        failures=dice.choice((0, 0, 0, 1, 2)),
        retries=dice.choice((0, 0, 1)),
        stubborn=world.chance(0.3),
    )
