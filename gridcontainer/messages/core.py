"""The container's own messages (`wsdl/core.xsd`)."""

from enum import Enum

from gridcontainer.messages.ogsi import Done
from gridcontainer.soap import CORE, Fault, Instant, QName, Request, message


@message(CORE)
class ServiceSummary:
    name: str
    url: str
    description: str = ""


@message(CORE)
class ListedService:
    name: str
    handle: str
    url: str
    interfaces: tuple[QName, ...]


@message(CORE)
class ServicePage:
    services: tuple[ListedService, ...]
    next: str | None = None


@message(CORE)
class ListServices(Request[ServicePage]):
    interface: QName | None = None
    persistent_only: bool = False
    limit: int | None = None
    cursor: str | None = None


@message(CORE)
class FoundService:
    name: str
    handle: str
    url: str
    description: str
    interfaces: tuple[QName, ...]
    state: str | None = None
    entry: str | None = None


@message(CORE)
class InterfaceCount:
    name: QName
    count: int


@message(CORE)
class FoundServices:
    services: tuple[FoundService, ...]
    interfaces: tuple[InterfaceCount, ...]
    total: int


@message(CORE)
class SearchServices(Request[FoundServices]):
    text: str | None = None
    interface: QName | None = None
    offset: int = 0
    limit: int | None = None


@message(CORE)
class ListedSubscription:
    name: str
    producer: str
    owner: str
    paused: bool
    backlog: int
    lag: float
    consumer: str | None = None
    delivery_error: str | None = None


@message(CORE)
class SubscriptionPage:
    subscriptions: tuple[ListedSubscription, ...]
    total: int
    sequence: int


@message(CORE)
class ListSubscriptions(Request[SubscriptionPage]):
    producer: str | None = None
    offset: int = 0
    limit: int | None = None


@message(CORE)
class Shutdown(Request[Done]):
    keep_work: bool = False


@message(CORE)
class StayUp(Request[Done]):
    pass


class State(Enum):
    STARTING = "starting"
    RUNNING = "running"
    STOPPED = "stopped"
    DEACTIVATED = "deactivated"
    FAILED = "failed"


@message(CORE)
class ServiceStatus:
    name: str
    state: State
    since: Instant
    restarts: int
    instances: int | None = None
    instances_in_memory: int | None = None
    last_error: str | None = None
    retry_time: Instant | None = None


@message(CORE)
class DeploymentList:
    services: tuple[ServiceStatus, ...]


@message(CORE)
class ListDeployments(Request[DeploymentList]):
    pass


@message(CORE)
class StartService(Request[ServiceStatus]):
    name: str
    audited = ("name",)


@message(CORE)
class StopService(Request[ServiceStatus]):
    name: str
    audited = ("name",)


@message(CORE)
class DeactivateService(Request[ServiceStatus]):
    name: str
    audited = ("name",)


@message(CORE)
class ActivateService(Request[ServiceStatus]):
    name: str
    audited = ("name",)


@message(CORE)
class Reloaded:
    changed_settings: tuple[str, ...] = ()
    pending_settings: tuple[str, ...] = ()  # They take effect when the container next starts.
    added_services: tuple[str, ...] = ()
    removed_services: tuple[str, ...] = ()
    restarted_services: tuple[str, ...] = ()


@message(CORE)
class Setting:
    name: str
    value: str  # JSON.
    source: str
    pending_value: str | None = None
    pending_source: str | None = None
    pending_until: str | None = None  # reload or restart


@message(CORE)
class SettingList:
    settings: tuple[Setting, ...] = ()
    file: str | None = None
    warnings: tuple[str, ...] = ()
    problem: str | None = None  # Why the files, as they are now, would be refused.


@message(CORE)
class ListSettings(Request[SettingList]):
    pass


@message(CORE)
class TokenSummary:
    id: str
    user: str
    levels: tuple[str, ...]
    expires: Instant


@message(CORE)
class NewToken:
    token: str
    summary: TokenSummary
    audited = ("summary",)


@message(CORE)
class TokenList:
    tokens: tuple[TokenSummary, ...]
    audited = ("tokens",)


@message(CORE)
class IssueToken(Request[NewToken]):
    user: str
    levels: tuple[str, ...] = ()
    lifetime: float | None = None


@message(CORE)
class ListTokens(Request[TokenList]):
    pass


@message(CORE)
class RevokeTokens(Request[TokenList]):
    id_or_user: str


@message(CORE)
class ReloadConfiguration(Request[Reloaded]):
    pass


@message(CORE)
class Invitation:
    url: str
    authority: str
    token: str
    expires: Instant


@message(CORE)
class InviteWorker(Request[Invitation]):
    hosts: tuple[str, ...]
    lifetime: float | None = None
    audited = ("hosts",)


@message(CORE)
class InviteMember(Request[Invitation]):
    hosts: tuple[str, ...]
    roles: tuple[str, ...]
    users: tuple[str, ...] = ()
    lifetime: float | None = None
    audited = ("hosts", "roles", "users")


@message(CORE)
class Member:
    name: str
    roles: tuple[str, ...]
    users: tuple[str, ...]
    linked: bool
    container_id: str | None = None
    url: str | None = None


@message(CORE)
class MemberList:
    members: tuple[Member, ...]


@message(CORE)
class ListMembers(Request[MemberList]):
    pass


@message(CORE)
class Admission:
    certificate: str
    head_id: str
    head_subject: str


@message(CORE)
class JoinPool(Request[Admission]):
    certificate_request: str


@message(CORE)
class AnnounceWorker(Request[Done]):
    container_id: str
    port: int
    audited = ("container_id", "port")


class BadConfiguration(Fault, namespace=CORE):
    pass
