"""Every call from outside passes here: it is authorised, and then recorded."""

import asyncio
import logging
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Self

from gridcontainer.hosting._threads import Threads
from gridcontainer.security import HOME, AccessSettings, Audit, Caller
from gridcontainer.settings import BadSetting
from gridcontainer.soap import Fault, NotAuthorized, Unavailable

if TYPE_CHECKING:
    from gridcontainer.hosting._container import Container

CALLOUT_SECONDS = 5
_CALLOUT_THREADS = 16

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Settings(AccessSettings):
    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            if self.callout is not None and not callable(pkgutil.resolve_name(self.callout)):
                raise TypeError("it is not a function")
        except Exception as error:
            raise BadSetting(
                "callout", f"cannot load {self.callout!r} as package.module:function: {error}"
            ) from None


class Guard:
    def __init__(self, container: "Container") -> None:
        self._container = container
        self.audit = Audit(container.home.path / "audit.log")
        self._threads = Threads("callout", _CALLOUT_THREADS)
        self.rules()

    def rules(self) -> AccessSettings:
        """Ask at each use, since the Master can reload them."""
        return self._container.settings.table("access", _Settings)

    def recording(self, caller: Caller, path: str, action: str, *, routine: bool) -> "Record":
        """A routine action is recorded only if it is refused, or a portal's."""
        return Record(self.audit, caller, {"service": path, "operation": action}, routine)

    async def consult(self, caller: Caller, path: str, owner: str | None, action: str) -> None:
        """The site's callout can refuse what the rules allow. If it fails, so does the call."""
        if (name := self.rules().callout) is None or caller.identity == HOME:
            return
        question = {
            "user": caller.name,
            "levels": frozenset(level.value for level in caller.levels),
            "method": caller.identity.method,
            "subject": caller.identity.subject,
            "portal": caller.portal,
            "peer": caller.peer,
            "service": path,
            "owner": owner,
            "operation": action,
        }
        if (answer := await self.ask(name, question)) is not True:
            reason = f": {answer}" if isinstance(answer, str) and answer else ""
            raise NotAuthorized(f"the site's policy refuses {action} to {caller.name}{reason}")

    async def ask(self, callout: str, question: Mapping[str, object]) -> object:
        """A function of the site's, which may block. Raises Unavailable if it fails or takes too long."""
        decide: Callable[[Mapping[str, object]], object] = pkgutil.resolve_name(callout)
        try:
            async with asyncio.timeout(CALLOUT_SECONDS):
                return await asyncio.shield(
                    await self._threads.start(lambda: decide(MappingProxyType(question)))
                )
        except Exception as error:
            log.warning("the callout %s gave no answer: %r", callout, error)
            raise Unavailable("the site's policy callout gave no answer") from None

    def close(self) -> None:
        self.audit.close()
        self._threads.close()


class Record:
    """Written as its `with` block ends. Add facts, and the messages whose audited fields are to be told."""

    __slots__ = ("_audit", "_caller", "_is_routine", "facts", "messages")

    def __init__(self, audit: Audit, caller: Caller, facts: dict[str, object], is_routine: bool) -> None:
        self._audit, self._caller, self._is_routine = audit, caller, is_routine
        self.facts = facts
        self.messages: list[object] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        caller, facts = self._caller, self.facts
        if self._is_routine and not (caller.portal or caller.clients or isinstance(error, NotAuthorized)):
            return
        for message in self.messages:
            facts.update(_audited_facts(message))
        if isinstance(error, NotAuthorized):
            outcome, facts["reason"] = "refused", error.description
        elif isinstance(error, Exception):  # Its text may quote the request, and that may hold a secret.
            outcome, facts["fault"] = "failed", type(error).__name__ if isinstance(error, Fault) else "Fault"
        else:
            outcome = "done" if error is None else "interrupted"
        self._audit.record(caller, outcome, **facts)


def _audited_facts(message: object) -> dict[str, object]:
    """A message class names the fields that say what was acted on, and are never secret.

    A locator or an endpoint reference is recorded as `handle`.
    """
    facts = {}
    for name in getattr(message, "audited", ()):
        if handles := getattr(value := getattr(message, name), "handles", None):
            facts["handle"] = handles[0]
        elif value:
            facts[name] = value
    return facts
