"""What an author's class declares, checked, with the place of any mistake."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from typing import Any

import spyne
from spyne.const.xml import DEFAULT_NS

from gridcontainer import authoring
from gridcontainer.authoring import GridService
from gridcontainer.security import Level
from gridcontainer.settings import SettingsError
from gridcontainer.soap import CORE, OGSI, AnyElement, Fault, Namespace, message
from gridcontainer.soap.contracts import Contracts

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[\w.~:/?#@!$()*+,;=%-]+", re.ASCII)
_HOOKS = ("on_create", "on_activate", "on_deactivate", "on_destroy", "on_migrate")
_BASE_FAULT_FIELDS = ("description", "originator", "timestamp", "faultcause", "faultcode", "extension")
# What spyne's own servers act on, by the descriptor's name for each.
_UNSUPPORTED_OPTIONS = (
    *("in_header", "out_header", "is_callback", "is_async", "mtom"),
    *("aux", "patterns", "port_type", "when", "static_when"),
)


@message(CORE)
class Children:
    """Elements that only the author's own types describe."""

    values: tuple[AnyElement, ...]


@dataclass(frozen=True)
class Part:
    """A global element of the service's namespace, and the spyne type of its content."""

    name: str
    model: Any
    place: str

    @property
    def repeated(self) -> bool:
        return bool(self.model.Attributes.max_occurs > 1)


@dataclass(frozen=True)
class Field(Part):
    default: Any
    public: bool
    modifiable: bool

    @property
    def min_occurs(self) -> int:
        required = self.default is not None and not self.repeated
        return max(int(self.model.Attributes.min_occurs), int(required))


@dataclass(frozen=True)
class DeclaredFault(Part):
    """Its model has the fields alone."""

    raised_as: type
    travels_as: type[Fault]


@dataclass(frozen=True)
class Method:
    attribute: str
    name: str
    level: Level
    request: Part
    reply: Part
    defaults: dict[str, Any] | None  # Of the parameters that have one. None: the request is the argument.
    results: int | None  # None: the result is the reply.
    faults: tuple[DeclaredFault, ...]
    documentation: str


def mistake(place: str, cause: str) -> SettingsError:
    return SettingsError(f"{place}: {cause}")


@cache
def _standard_names() -> tuple[set[str], set[str], set[str]]:
    """The operations and faults that every service has, in lower case, and the container's namespaces."""
    contracts = Contracts()
    operations = [one for interface in contracts.lineage(OGSI["Factory"]) for one in interface.operations]
    faults = {fault.local.lower() for one in operations for fault in one.faults if not fault.oasis_style}
    faults |= {name.local.lower() for name in Fault.by_name if name.namespace == CORE.uri}
    return {one.name.lower() for one in operations}, faults, set(contracts.schema_files)


class Blueprint:
    def __init__(self, cls: type[GridService]) -> None:
        self.cls, self.options, self.place = cls, cls.__options__, cls.__place__
        self.name: str = cls.__service_name__ or cls.__name__
        self.documentation = inspect.cleandoc(cls.__doc__ or "")
        self._check_class()
        prefix = "service" if self.name.lower().startswith(("xml", "ns", "tns")) else self.name.lower()
        self.namespace = Namespace(prefix, self.options.namespace or f"urn:gridcontainer:service:{self.name}")
        declared = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
        self.fields = {
            name: _field(name, value)
            for name, value in declared.items()
            if isinstance(value, authoring.State)
        }
        self.topics = {
            name: Part(name, value._model, value._place)
            for name, value in declared.items()
            if isinstance(value, authoring.Topic)
        }
        self.faults: dict[type, DeclaredFault] = {}
        descriptors = {
            name: descriptor
            for base in reversed(cls.__mro__)
            for name, descriptor in vars(base).get("public_methods", {}).items()
        }
        self.creation = self._creation(descriptors.pop("on_create", None))
        self.methods = [self._method(name, descriptor) for name, descriptor in descriptors.items()]
        self._check_names()
        _check_helpers({name: value for name, value in declared.items() if name not in descriptors})

    def has_hook(self, name: str) -> bool:
        return getattr(self.cls, name) is not getattr(GridService, name)

    def parts(self) -> Iterator[Part]:
        yield self.creation.request
        for method in self.methods:
            yield from (method.request, method.reply)
        for group in (self.fields, self.topics, self.faults):
            yield from group.values()

    def _check_class(self) -> None:
        cls, namespace = self.cls, self.options.namespace
        if not _NAME.fullmatch(self.name):
            raise mistake(self.place, f"a service's name is ASCII letters, digits and _, not {self.name!r}")
        if namespace is not None and not (isinstance(namespace, str) and _URI.fullmatch(namespace)):
            raise mistake(self.place, f"the namespace must be a URI such as urn:example:x, not {namespace!r}")
        if namespace in _standard_names()[2]:
            raise mistake(self.place, f"the namespace {namespace} is the container's own")
        if cls.__init__ is not GridService.__init__:
            raise mistake(_place(cls.__init__), "write on_create or on_activate in place of __init__")
        for option in ("__in_header__", "__out_header__", "__aux__", "__port_types__"):
            if getattr(cls, option):
                raise mistake(self.place, f"spyne's {option} would have no effect in this container")
        if cls.event_manager.handlers or cls.call_wrapper.__func__ is not GridService.call_wrapper.__func__:
            raise mistake(
                self.place, "spyne's events and call_wrapper would have no effect in this container"
            )
        for hook in _HOOKS:
            _check_function(getattr(cls, hook))

    def _creation(self, descriptor: Any) -> Method:
        hook = self.cls.on_create
        if descriptor is None:
            if len(inspect.signature(hook).parameters) > 1:
                raise mistake(_place(hook), "give on_create's parameters their types, with @rpc(...)")
            descriptor = spyne.rpc(_args=())(hook)(_default_function_name="on_create")
        elif descriptor.body_style is not spyne.BODY_STYLE_WRAPPED or descriptor.out_message._type_info:
            raise mistake(_place(hook), "on_create takes neither _returns nor _body_style")
        return self._method("on_create", descriptor, f"create{self.name}")

    def _method(self, attribute: str, descriptor: Any, renamed: str | None = None) -> Method:
        function, place = getattr(self.cls, attribute), _place(descriptor.function)
        _check_function(function)
        _check_options(descriptor, place)
        name = renamed or descriptor.operation_name
        if attribute in _HOOKS[1:]:
            raise mistake(place, f"{attribute} is a hook, and takes no @rpc")
        if name.lower() in _standard_names()[0]:
            raise mistake(place, f"every service has an operation {name} already; choose another name")
        asked, answered = descriptor.in_message, descriptor.out_message
        bare_request = descriptor.body_style is spyne.BODY_STYLE_BARE
        bare_reply = answered.Attributes.sub_name is not None
        parameters = list(inspect.signature(descriptor.function).parameters.values())[not descriptor.no_ctx :]
        defaults = {
            key: parameter.default
            for key, parameter in zip(() if bare_request else asked._type_info, parameters, strict=False)
            if parameter.default is not parameter.empty
        }
        thrown = descriptor.faults or ()
        level = getattr(function, "__level__", None) or getattr(descriptor.function, "__level__", "write")
        if renamed and level == "read":
            raise mistake(place, "making an instance needs the write level, or a higher one")
        return Method(
            attribute,
            name,
            Level(level),
            _message(asked, renamed, "Request", place),
            _message(answered, renamed and f"{renamed}Response", "", place),
            None if bare_request else defaults,
            None if bare_reply else len(answered._type_info),
            tuple(self._fault(one, place) for one in (thrown if isinstance(thrown, Iterable) else (thrown,))),
            inspect.cleandoc(descriptor.doc or "") if not renamed else f"Makes a {self.name}.",
        )

    def _fault(self, raised_as: Any, place: str) -> DeclaredFault:
        if not (isinstance(raised_as, type) and issubclass(raised_as, spyne.Fault)):
            raise mistake(place, f"_throws takes subclasses of Fault, not {raised_as!r}")
        if raised_as not in self.faults:
            fault_class: Any = raised_as
            stem, fields = raised_as.__name__.removesuffix("Fault"), fault_class.get_flat_type_info(raised_as)
            if f"{stem}Fault".lower() in _standard_names()[1] or not _NAME.fullmatch(stem):
                raise mistake(place, f"the fault {raised_as.__name__} needs a name of its own")
            if taken := [name for name in fields if name.lower() in _BASE_FAULT_FIELDS]:
                raise mistake(place, f"every fault has a field {taken[0]} already; rename that of {stem}")
            travels_as = type(stem, (Fault,), {"extension_type": Children}, namespace=self.namespace)
            assert issubclass(travels_as, Fault)
            model = spyne.ComplexModel.produce(None, travels_as.schema_type.local, fields)
            self.faults[raised_as] = DeclaredFault(
                travels_as.element.local, model, place, raised_as, travels_as
            )
        return self.faults[raised_as]

    def _check_names(self) -> None:
        """Stub generators fold case, and some fold underscores."""
        seen: dict[str, Part] = {}
        for part in (self.creation.reply, *self.parts()):
            private = isinstance(part, Field) and not part.public
            if not _NAME.fullmatch(part.name.lstrip("_") if private else part.name):
                raise mistake(part.place, f"{part.name!r} must be ASCII letters, digits and _, from a letter")
            other = seen.setdefault(part.name if private else part.name.lower().replace("_", ""), part)
            if other is not part:
                raise mistake(part.place, f"{part.name} is too like {other.name} ({other.place}); rename one")
        for topic in self.topics.values():
            if topic.repeated:
                raise mistake(topic.place, "a topic's message is one value; for several, use Array(...)")


def _field(name: str, declared: authoring.State) -> Field:
    public = isinstance(declared, authoring.ServiceData)
    modifiable = isinstance(declared, authoring.ServiceData) and declared._modifiable
    return Field(name, declared._model, declared._place, declared._default, public, modifiable)


def _place(function: Callable[..., Any]) -> str:
    code = inspect.unwrap(function).__code__
    return f"{code.co_filename}:{code.co_firstlineno}"


def _check_function(function: Callable[..., Any]) -> None:
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise mistake(_place(function), f"{function.__name__} runs on a thread, so it must not be async")


def _check_helpers(attributes: dict[str, Any]) -> None:
    """Some that are neither operations nor hooks were meant to be."""
    for name, value in attributes.items():
        if inspect.isfunction(value) and name != "on_create" and hasattr(value, "__level__"):
            raise mistake(_place(value), f"{name} is not an operation, so `requires` would have no effect")
        if (
            inspect.isfunction(value)
            and name not in _HOOKS
            and (like := get_close_matches(name, _HOOKS, 1, 0.9))
        ):
            raise mistake(_place(value), f"{name} is no hook; did you mean {like[0]}?")


def _check_options(descriptor: Any, place: str) -> None:
    used = [name for name in _UNSUPPORTED_OPTIONS if getattr(descriptor, name)]
    used += ["event_managers"] if any(manager.handlers for manager in descriptor.event_managers) else []
    if used:
        raise mistake(place, f"spyne's _{used[0]} would have no effect in this container")


def _message(declared: Any, renamed: str | None, suffix: str, place: str) -> Part:
    """The suffix keeps the class that a stub has for the request `stats` apart from a type `Stats`."""
    bare_name = declared.Attributes.sub_name
    if (declared.Attributes.sub_ns if bare_name else declared.__namespace__) != DEFAULT_NS:
        raise mistake(place, "a message is in its service's namespace; set that with `namespace=`")
    if bare_name:
        return Part(bare_name, declared, place)
    name = renamed or declared.get_type_name()
    return Part(name, spyne.ComplexModel.produce(None, name + suffix, declared._type_info), place)
