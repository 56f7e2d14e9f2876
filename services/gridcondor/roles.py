"""The services of each role in a pool. One that is in no list runs in every container. Private."""

MANAGER = (
    "Accountant",
    "BirdBathCollector",
    "CheckpointServer",
    "Collector",
    "CollectorFactory",
    "Flocking",
    "Negotiator",
)
SUBMIT = ("BirdBathSchedd", "Delegation", "Flocking", "Scheduler", "SchedulerFactory", "ShadowFactory")
EXECUTE = ("Startd",)
