"""A hosted job needs no slot: a service, such as a DAGMan, does its work and reports to the Scheduler."""

HOSTED_BY = "HostedBy"  # That service's handle.
