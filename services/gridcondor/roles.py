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
)
SUBMIT = (
    "BirdBathSchedd",
    "DAGManFactory",
    "Delegation",
    "Flocking",
    "ManagedJobFactory",
    "Scheduler",
    "SchedulerFactory",
    "ShadowFactory",
)
EXECUTE = ("Startd",)
