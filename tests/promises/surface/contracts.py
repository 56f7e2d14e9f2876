"""What stubs are generated from: services, interfaces, operations, service data and schemas."""

from lxml import etree

from gridcontainer import plugins
from gridcontainer.server._sources import deployable
from gridcontainer.soap import QName
from gridcontainer.soap.contracts import Contracts, built_in_folder

NAMING = ("type", "ref", "base", "itemType", "memberTypes", "substitutionGroup")


def facts():
    services = {
        f"{name} on {engine}" if engine else name: deployable(entry.load())
        for engine in ("", *plugins.engines())
        for name, entry in plugins.installed(f"engines.{engine}" if engine else "services").items()
        if entry.module.startswith(("gridcontainer.", "gridcondor."))
    }
    contracts = Contracts(service.contracts for service in services.values() if service.contracts)
    spelling = Spelling(contracts)
    for name, service in services.items():
        for interface in contracts.lineage(service.interface):
            yield f"service {name} has {spelling.name(interface.name)}"
        yield from (f"service {name} answers at {alias}" for alias in service.aliases)
    for interface in contracts.interfaces.values():
        yield from _of_interface(interface, spelling.name)
    for namespace, file in contracts.schema_files.items():
        schema = etree.fromstring(contracts.schema_text(file))
        yield f"schema {file} is {namespace}, {schema.get('elementFormDefault', 'unqualified')}"
        for part in schema.iterfind("*[@name]"):
            yield from spelling.facts_of(QName(namespace, part.get("name")), part)


def _of_interface(interface, spell):
    subject = f"interface {spell(interface.name)}"
    yield from (f"{subject} extends {spell(parent)}" for parent in interface.extends)
    for operation in interface.operations:
        reply = spell(operation.output) if operation.output else "nothing"
        yield f"{subject} {operation.name}({spell(operation.input)}) answers {reply}, as {operation.action}"
        faults = " ".join(sorted(map(spell, operation.faults)))
        yield f"{subject} {operation.name} raises {faults or 'nothing'}"
    for data in interface.service_data:
        yield f"{subject} shows {spell(data.name)} {data.min_occurs}..{data.max_occurs}"
        if data.modifiable:
            yield f"{subject} lets {spell(data.name)} be set"


class Spelling:
    """A type is one fact, since a strict stub refuses a member that it has not heard of."""

    def __init__(self, contracts):
        written = {uri: built_in_folder() / file for uri, file in contracts.schema_files.items()}
        self._prefixes = {uri: file.stem for uri, file in written.items() if file.exists()}
        self._prefixes["http://www.w3.org/2001/XMLSchema"] = "xsd"

    def name(self, name):
        return f"{self._prefixes.get(name.namespace, name.namespace)}:{name.local}"

    def facts_of(self, name, part):
        subject = f"{_kind(part)} {self.name(name)}"
        yield f"{subject} {self._traits(part, 'name')} {self._content(part)}".replace("  ", " ").strip()
        yield from (f"{subject} may be {value.get('value')}" for value in part.iter("{*}enumeration"))

    def _traits(self, part, *unsaid):
        def value(key, text):
            names = (self.name(QName.from_text(one, part.nsmap)) for one in text.split())
            return "|".join(names) if key in NAMING else text

        return " ".join(
            f"{key}={value(key, text)}" for key, text in sorted(part.items()) if key not in unsaid
        )

    def _content(self, parent):
        parts = (part for part in parent.iterfind("*") if _kind(part) not in ("annotation", "enumeration"))
        return " ".join(
            f"({' '.join(filter(None, (_kind(part), self._traits(part), self._content(part))))})"
            for part in parts
        )


def _kind(part):
    return etree.QName(part).localname
