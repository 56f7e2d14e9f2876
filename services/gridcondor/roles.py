"""The services of each role in a pool. One that is in no list runs in every container. Private."""

MANAGER = ("Accountant", "BirdBathCollector", "Collector", "CollectorFactory", "Negotiator")
SUBMIT = ("BirdBathSchedd", "Delegation", "Scheduler", "SchedulerFactory", "ShadowFactory")
EXECUTE = ("Startd",)
