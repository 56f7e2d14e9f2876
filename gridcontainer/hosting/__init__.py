"""Instances, handles, lifetimes, service data and the store: one model, whatever the dialect. Private."""

from gridcontainer.hosting._clock import jumped, steady_time, wall_time
from gridcontainer.hosting._container import Container
from gridcontainer.hosting._deployment import Deployment
from gridcontainer.hosting._disk import NO_ROOM, Disk, free_bytes
from gridcontainer.hosting._handles import split_handle
from gridcontainer.hosting._instance_settings import InstanceSettings
from gridcontainer.hosting._kinds import (
    MAX_SERVICE_DATA_VALUES,
    Border,
    Download,
    Factory,
    FileHost,
    GroupEntry,
    LazyInstances,
    ServiceGroup,
    refuse_large_service_data,
)
from gridcontainer.hosting._lifetimes import FOREVER, Lifetime
from gridcontainer.hosting._members import Adapter, DataElement, Members, Operation, operation, service_data
from gridcontainer.hosting._metrics import BOUNDS, MAX_SERIES, Durations, Metric
from gridcontainer.hosting._mounts import file_system_type
from gridcontainer.hosting._observer import Observer, Topic, topic_of
from gridcontainer.hosting._owners import Owner
from gridcontainer.hosting._peers import Peer, visitor_subject
from gridcontainer.hosting._ports import Port
from gridcontainer.hosting._quotas import Quota, QuotaSettings
from gridcontainer.hosting._restores import RESTORES_SCHEMA, Restoration
from gridcontainer.hosting._service import Access, Service
from gridcontainer.hosting._store import Store, StoreFailed
from gridcontainer.hosting._store_health import (
    StoreDamaged,
    StoreUnwritable,
    check_pages,
    refuse_incomplete,
    untouching_mode,
)
from gridcontainer.hosting._threads import Threads
from gridcontainer.hosting._turns import Turns, computed, current_turns, sliced
from gridcontainer.hosting._waiting import Deadlines, Pulse, bounded_wait

__all__ = [
    "BOUNDS",
    "FOREVER",
    "MAX_SERIES",
    "MAX_SERVICE_DATA_VALUES",
    "NO_ROOM",
    "RESTORES_SCHEMA",
    "Access",
    "Adapter",
    "Border",
    "Container",
    "DataElement",
    "Deadlines",
    "Deployment",
    "Disk",
    "Download",
    "Durations",
    "Factory",
    "FileHost",
    "GroupEntry",
    "InstanceSettings",
    "LazyInstances",
    "Lifetime",
    "Members",
    "Metric",
    "Observer",
    "Operation",
    "Owner",
    "Peer",
    "Port",
    "Pulse",
    "Quota",
    "QuotaSettings",
    "Restoration",
    "Service",
    "ServiceGroup",
    "Store",
    "StoreDamaged",
    "StoreFailed",
    "StoreUnwritable",
    "Threads",
    "Topic",
    "Turns",
    "bounded_wait",
    "check_pages",
    "computed",
    "current_turns",
    "file_system_type",
    "free_bytes",
    "jumped",
    "operation",
    "refuse_incomplete",
    "refuse_large_service_data",
    "service_data",
    "sliced",
    "split_handle",
    "steady_time",
    "topic_of",
    "untouching_mode",
    "visitor_subject",
    "wall_time",
]
