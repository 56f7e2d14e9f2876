"""One run of an author's code, on a thread.

It sees the state as it was committed, decoded a field at a time as it is touched, and its changes stay here.
So rolling back is forgetting the call, and nobody can see a change that is not yet whole.
"""

import contextlib
import inspect
import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import spyne

from gridcontainer.authored._blueprint import Children, Method
from gridcontainer.authored._model import Misfit, Model, Stored
from gridcontainer.authoring import GridService
from gridcontainer.soap import AnyElement, Fault, InvalidRequest, LimitExceeded, parse_xml

MAX_PUBLICATIONS = 1000

log = logging.getLogger(__name__)


class Effects(NamedTuple):
    state: Stored
    row: str | None  # The state as it is to be stored, or None if it has not changed.
    publications: Sequence[AnyElement]
    reply: AnyElement | None


def row_of(state: Stored, most_bytes: int) -> str:
    row = json.dumps(state, ensure_ascii=False, separators=(",", ":"))
    if (size := len(row.encode())) > most_bytes:
        raise LimitExceeded(
            f"the instance's state would be {size:,} bytes, past the limit of {most_bytes:,}"
            " (instances.max_state_bytes)"
        )
    return row


class Call:
    def __init__(
        self, model: Model, state: Stored, handle: str, caller: str | None, most_bytes: int, folder: Path
    ) -> None:
        self.handle, self.caller, self.folder = handle, caller, folder
        self._model, self._state, self._most_bytes = model, state, most_bytes
        self._touched: dict[str, Any] = {}
        self._assigned: set[str] = set()
        self._publications: list[AnyElement] = []
        self._published_bytes = 0

    def read(self, name: str) -> Any:
        if name not in self._touched:  # A value that has been read may be changed in place.
            self._touched[name] = self._model.read_field(self._model.fields[name].model, self._state[name])
        return self._touched[name]

    def write(self, name: str, value: Any) -> None:
        self._touched[name] = value
        self._assigned.add(name)

    def publish(self, name: str, value: Any) -> None:
        xml = self._model.write(self._model.topics[name], value)
        self._published_bytes += len(xml.encode())
        if len(self._publications) >= MAX_PUBLICATIONS or self._published_bytes > self._most_bytes:
            raise LimitExceeded(
                f"one call may publish {MAX_PUBLICATIONS:,} messages, of {self._most_bytes:,} bytes in all"
            )
        self._publications.append(AnyElement(self._model.namespace[name], xml))

    def operation(self, service: GridService, method: Method, request: str) -> Effects:
        arguments = self._arguments(method, request)

        def work() -> AnyElement:
            result = getattr(service, method.attribute)(*arguments)
            xml = self._model.write(method.reply, _reply(method, result))
            return AnyElement(self._model.namespace[method.reply.name], xml)

        return self._guarded(service, method.name, work, method)

    def creation(self, service: GridService, request: str) -> Effects:
        method = self._model.creation
        arguments = self._arguments(method, request)

        def work() -> None:
            service.on_create(*arguments)
            service.on_activate()
            for name, default in self._model.defaults.items():
                if default is None:
                    self.read(name)  # So that it is checked for a value.

        return self._guarded(service, "on_create", work, method)

    def hook(self, service: GridService, name: str) -> Effects:
        def work() -> None:
            getattr(service, name)()

        return self._guarded(service, name, work, None)

    def _arguments(self, method: Method, request: str) -> list[Any]:
        given = self._model.read(method.request.model, request)
        if method.defaults is None:
            return [given]
        return [
            method.defaults.get(name, [] if model.Attributes.max_occurs > 1 else None)
            if (value := getattr(given, name)) is None
            else value
            for name, model in method.request.model._type_info.items()
        ]

    def run(self, service: GridService, work: Callable[[], AnyElement | None]) -> Effects:
        service.__call_in_progress__ = self
        try:
            reply = work()
        finally:
            service.__call_in_progress__ = None
        state = dict(self._state)
        for name in self._touched:
            try:
                state[name] = self._written(name)
            except Misfit as misfit:
                if self._model.fields[name].public:
                    raise
                # The details quote the value, which is not for callers to see.
                raise Misfit(f"{name} does not fit its type; the container's log has the details") from misfit
        row = None if state == self._state else row_of(state, self._most_bytes)
        return Effects(state, row, self._publications, reply)

    def _written(self, name: str) -> Sequence[str]:
        model, field, old = self._model, self._model.fields[name], self._state[name]
        new = model.write_field(field, self._touched[name])
        if new == old:
            return old
        try:
            model.read_field(field.model, new)
        except InvalidRequest as error:  # Stored, it would fail every later call that touches it.
            raise Misfit(f"{name} could not be read back: {error}") from None
        if name not in self._assigned:  # Perhaps it was only read, and older code spelt it otherwise.
            with contextlib.suppress(Misfit):
                if new == model.write_field(field, model.read_field(field.model, old)):
                    return old
        return new

    def _guarded(
        self, service: GridService, name: str, work: Callable[[], AnyElement | None], method: Method | None
    ) -> Effects:
        try:
            try:
                return self.run(service, work)
            except spyne.Fault as raised:
                raise self._translated(raised, method) from None
        except Fault:
            raise
        except Misfit as misfit:
            log.error("%s.%s: %s", self._model.name, name, misfit, exc_info=misfit.__cause__)
            raise Fault(f"{name} failed: {misfit}") from None
        except BaseException as error:  # Even sys.exit() ends only the call.
            log.error("%s.%s failed", self._model.name, name, exc_info=error)
            raise Fault(
                f"{name} failed ({type(error).__name__}); the container's log has the details"
            ) from None

    def _translated(self, raised: Any, method: Method | None) -> Fault:
        description, blames_sender = str(raised.faultstring), str(raised.faultcode).startswith("Client")
        declared = {fault.raised_as: fault for fault in method.faults} if method else {}
        if not (kind := next((declared[cls] for cls in type(raised).__mro__ if cls in declared), None)):
            return InvalidRequest(description) if blames_sender else Fault(description)
        fields = {name: vars(raised).get(name) for name in kind.model._type_info}
        children = parse_xml(self._model.write(kind, fields).encode())
        fault = kind.travels_as(description, Children(tuple(map(AnyElement.from_element, children))))
        vars(fault)["blames_sender"] = blames_sender
        return fault


def _reply(method: Method, result: Any) -> Any:
    if inspect.isgenerator(result):  # Run it here, or its exceptions would pass for a misfit.
        result = list(result)
    if method.results is None:
        return result
    if method.results <= 1:
        return [result][: method.results]
    if not isinstance(result, tuple | list) or len(result) != method.results:
        raise Misfit(f"it must return {method.results} values")
    return result
