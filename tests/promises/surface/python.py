"""The names that the public modules export, with their members and parameters."""

import dataclasses
import enum
import importlib
import inspect
from inspect import Parameter

MODULES = (
    "gridcontainer",
    "gridcontainer.authoring",
    "gridcontainer.testing",
    "gridcondor",
    "gridcondor.accountant",
    "gridcondor.classad",
    "gridcondor.jobmanagers",
    "gridcondor.universes",
)
# Of a built-in service, only what a subclass is told to override is public.
ONLY = {"gridcondor.accountant.Accountant": ("priority",)}
PROTOCOLS = {
    f"__{name}__"
    for name in "aenter aiter anext bool call contains delitem enter getitem iter len next setitem".split()  # noqa: SIM905
}


def facts():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield from facts_of(f"{module.__name__}.{name}", getattr(module, name))


def facts_of(name, thing):
    yield name
    if isinstance(thing, type):
        yield from _of_class(name, thing)
    elif inspect.isfunction(thing) or inspect.ismethod(thing):
        yield from _of_signature(name, thing)
        if inspect.iscoroutinefunction(thing):
            yield f"{name} is awaited"


def _is_ours(cls):
    return cls.__module__.startswith(("gridcontainer", "gridcondor", "tests"))


def _of_class(name, cls):
    members = ONLY.get(name) or _members(cls)
    for member in members:
        yield from facts_of(
            f"{name}.{member}", getattr(cls, member, None) if member not in PROTOCOLS else None
        )
    if name in ONLY:
        return
    if issubclass(cls, BaseException):
        yield from (f"{name} is a {base.__name__}" for base in cls.__mro__[1:-2] if not _is_ours(base))
    if issubclass(cls, enum.Enum):
        yield from (f"{name}.{one.name} is {one.value!r}" for one in cls)
    elif inspect.isfunction(cls.__init__) or issubclass(cls, tuple):
        yield from _of_signature(name, cls)
    yield from (f"{name} needs {method} overridden" for method in getattr(cls, "__abstractmethods__", ()))


def _members(cls):
    names = {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    for base in filter(_is_ours, cls.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base)}
    return [name for name in names if not name.startswith("_") or name in PROTOCOLS]


def _parameters(function):
    if dataclasses.is_dataclass(function) and not function.__dataclass_params__.init:
        # A message class gets its `__init__` when it is first used.
        return [
            Parameter(field.name, Parameter.POSITIONAL_OR_KEYWORD, default=_default_of(field))
            for field in dataclasses.fields(function)
        ]
    return [one for one in inspect.signature(function).parameters.values() if one.name != "self"]


def _default_of(field):
    return Parameter.empty if field.default is field.default_factory is dataclasses.MISSING else None


def _of_signature(name, function):
    for place, one in enumerate(_parameters(function), 1):
        if one.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            yield f"{name}({'*' if one.kind is Parameter.VAR_POSITIONAL else '**'})"
        elif not one.name.startswith("_"):
            label = str(place) if one.kind is Parameter.POSITIONAL_ONLY else one.name
            yield f"{name}({label})"
            if one.kind is Parameter.POSITIONAL_OR_KEYWORD:
                yield f"{name}({label}) is argument {place}"
            if one.default is Parameter.empty:
                yield f"{name} needs {label}"
