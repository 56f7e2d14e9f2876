"""Write a grid service as one spyne class. `docs/authoring.md` walks through it.

This module only declares. `gridcontainer.authored` is what hosts such a class.
"""

import dataclasses
import math
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, TypeVar, get_args

from gridcontainer.spyne_imports import mend_spyne_imports

mend_spyne_imports()

import spyne  # noqa: E402

__all__ = ["Fault", "GridService", "ServiceData", "State", "Topic", "requires"]

_F = TypeVar("_F", bound=Callable[..., Any])
_Level = Literal["read", "write", "owner", "negotiator", "daemon", "administrator"]


class _Call(Protocol):
    """The operation or hook that is running, which holds its changes until it has succeeded."""

    handle: str
    caller: str | None
    folder: Path

    def read(self, name: str) -> Any: ...

    def write(self, name: str, value: Any) -> None: ...

    def publish(self, name: str, value: Any) -> None: ...


def _call_of(service: "GridService") -> _Call:
    if service.__call_in_progress__ is None:
        raise RuntimeError(
            "state, topics, the handle and the caller exist only while the container runs a call or hook"
        )
    return service.__call_in_progress__


def _place_of_caller() -> str:
    frame = sys._getframe(1)
    while frame.f_code.co_filename == __file__ and frame.f_back:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class _Declaration:
    def __init__(self, model: Any) -> None:
        if not (isinstance(model, type) and issubclass(model, spyne.ModelBase)):
            raise TypeError(f"{type(self).__name__} takes a spyne type such as Integer, not {model!r}")
        self._model, self._place = model, _place_of_caller()

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name


class State(_Declaration):
    """A durable attribute that clients cannot see. With a default, it can never be None."""

    def __init__(self, model: Any, *, default: Any = None) -> None:
        super().__init__(model)
        if issubclass(model, spyne.AnyDict):
            raise TypeError("an AnyDict reads back as lists of strings; use an Array of a ComplexModel")
        self._default = model.Attributes.default if default is None else default

    def __get__(self, service: "GridService | None", owner: type | None = None) -> Any:
        return self if service is None else _call_of(service).read(self._name)

    def __set__(self, service: "GridService", value: Any) -> None:
        _call_of(service).write(self._name, value)


class ServiceData(State):
    """A durable attribute that clients can read, query and subscribe to and, if it is modifiable, set."""

    def __init__(self, model: Any, *, default: Any = None, modifiable: bool = False) -> None:
        super().__init__(model, default=default)
        self._modifiable = modifiable


@dataclasses.dataclass(frozen=True)
class _Publisher:
    _service: "GridService"
    _name: str

    def publish(self, value: Any) -> None:
        """Send this to the topic's subscribers, if and when the call succeeds."""
        _call_of(self._service).publish(self._name, value)


class Topic(_Declaration):
    """Something to subscribe to, whose messages are of this type: `self.topic.publish(value)`."""

    def __get__(self, service: "GridService | None", owner: type | None = None) -> Any:
        return self if service is None else _Publisher(service, self._name)

    def __set__(self, service: "GridService", value: Any) -> None:
        raise AttributeError(f"{self._name} is a topic: call self.{self._name}.publish(value)")


class Fault(spyne.Fault):  # type: ignore[misc]
    """A refusal of the caller's request. Subclass it, with any fields, and list it in `@rpc(_throws=...)`."""

    def __init__(self, description: str = "", **fields: Any) -> None:
        super().__init__("Client", description)
        known = self.get_flat_type_info(type(self))
        if unknown := fields.keys() - known.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)}")
        for name in known:
            setattr(self, name, fields.get(name))


def requires(level: _Level) -> Callable[[_F], _F]:
    """Set the level that a caller of this operation needs, in place of "write"."""
    if level not in get_args(_Level):
        raise ValueError(f"the level must be one of {', '.join(get_args(_Level))}, not {level!r}")

    def mark(function: _F) -> _F:
        function.__level__ = level  # type: ignore[attr-defined]
        return function

    return mark


@dataclasses.dataclass(frozen=True)
class _Options:
    namespace: str | None = None
    lifetime: float = math.inf
    longest_lease: float = math.inf
    state_version: int = 1
    shared: bool = False
    factory: str | None = None

    def __post_init__(self) -> None:
        if self.factory is not None and not re.fullmatch(r"[A-Za-z]\w*", str(self.factory), re.ASCII):
            raise ValueError(f"factory must be a name such as Counters, not {self.factory!r}")
        if type(self.shared) is not bool:
            raise ValueError(f"shared must be True or False, not {self.shared!r}")
        for name in ("lifetime", "longest_lease"):
            if type(seconds := getattr(self, name)) not in (int, float) or not seconds > 0:
                raise ValueError(f"{name} must be a number of seconds above 0, not {seconds!r}")
        if type(self.state_version) is not int or not 1 <= self.state_version < 2**31:
            raise ValueError(f"state_version must be a whole number from 1, not {self.state_version!r}")


class _Meta(type(spyne.Service)):  # type: ignore[misc]
    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **options: Any) -> Any:
        return super().__new__(cls, name, bases, body)

    def __init__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **options: Any) -> None:
        super().__init__(name, bases, body)
        known = [field.name for field in dataclasses.fields(_Options)]
        if unknown := options.keys() - known:
            raise TypeError(f"a service has no option {min(unknown)}; it has {', '.join(known)}")
        cls.__options__ = dataclasses.replace(getattr(cls, "__options__", _Options()), **options)
        cls.__place__ = _place_of_caller()
        for key, method in cls.public_methods.items():
            if level := getattr(body[key], "__level__", None):  # `requires` stood above `rpc`.
                method.function.__level__ = level
            if not method.no_ctx:  # The instance takes the place of spyne's context, so these are methods.
                setattr(cls, key, method.function)


class GridService(spyne.Service, metaclass=_Meta):  # type: ignore[misc]
    """The base of a service. Its options are class keywords: `class Counter(GridService, lifetime=3600)`.

    namespace: of its messages, by default `urn:gridcontainer:service:<class name>`.
    lifetime: seconds that a new instance lives unless its creator says otherwise, by default for ever.
    longest_lease: the most seconds of life that one request can get.
    state_version: raise it, and write `on_migrate`, when stored state no longer fits the class.
    factory: the name of its factory, by default `<class name>Factory`.
    shared: lets others than an instance's creator read it and call it.
    """

    __options__: ClassVar[_Options]
    __place__: ClassVar[str]
    __call_in_progress__: _Call | None = None

    @property
    def handle(self) -> str:
        """This instance's name for good, a GSH."""
        return _call_of(self).handle

    @property
    def caller(self) -> str | None:
        """The name of whoever called this operation or created this instance. None in the other hooks."""
        return _call_of(self).caller

    @property
    def data_folder(self) -> Path:
        """For what is too large to be state. It goes with the instance, and is never rolled back."""
        folder = _call_of(self).folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def on_create(self) -> None:
        """A new instance. Put `@rpc(...)` on this to take creation parameters."""

    def on_activate(self) -> None:
        """The instance has come into memory: open what it needs, in attributes that begin with `_`."""

    def on_deactivate(self) -> None:
        """The instance is about to leave memory. A crash skips this."""

    def on_destroy(self) -> None:
        """The instance is about to end. An exception keeps it alive, unless its lifetime is over."""

    def on_migrate(self, version: int, stored: Callable[[str, Any], Any]) -> None:
        """Bring state of an older `state_version` up to date. `stored(name, type)` reads an old value."""

    def __setattr__(self, name: str, value: Any) -> None:
        # A slip of the pen would otherwise make an attribute that looks durable until the first restart.
        if not name.startswith("_") and not hasattr(getattr(type(self), name, None), "__set__"):
            raise AttributeError(
                f"{type(self).__name__} declares no State or ServiceData {name!r};"
                " an attribute that need not be kept must begin with _"
            )
        super().__setattr__(name, value)
