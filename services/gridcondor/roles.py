"""The services of each role in a pool. One that is in no list runs in every container. Private."""

MANAGER = (
    "Accountant",
    "BirdBathCollector",
    "CheckpointServer",
    "Collector",
    "CollectorFactory",
    "Flocking",
    "GlideinFactory",
    "Negotiator",
    "PoolView",
)
SUBMIT = (
    "BirdBathSchedd",
    "DAGManFactory",
    "Delegation",
    "Flocking",
    "ManagedJobFactory",
    "PoolView",
    "Scheduler",
    "SchedulerFactory",
    "ShadowFactory",
)
EXECUTE = ("Startd",)
