"""An authored service's contract, in the same form as those in `wsdl/`."""

import hashlib
import math
import re
from collections.abc import Iterable, Iterator

from lxml import etree

from gridcontainer.authored._blueprint import Blueprint, Field, Method, Part, mistake
from gridcontainer.authored._marshalling import Marshaller
from gridcontainer.soap import CORE, OGSI, SD, WSDL_2, XSD, Element, QName, parse_xml
from gridcontainer.soap.schemas import Document


def file_name(namespace: str) -> str:
    built_in = {OGSI.uri: "ogsi.xsd", CORE.uri: "core.xsd"}
    last_word = re.findall(r"[A-Za-z0-9]+", f"x {namespace}")[-1].lower()
    return built_in.get(namespace) or f"{last_word}-{hashlib.sha256(namespace.encode()).hexdigest()[:8]}.xsd"


def _add(parent: Element, tag: QName, /, **attributes: str) -> Element:
    return etree.SubElement(parent, tag.tag, attributes)


def _named(schema: Element, kind: str, name: str) -> Element:
    found = schema.find(f"{XSD[kind].tag}[@name='{name}']")
    assert found is not None
    return found


class Contract:
    """`public` is what clients are served. `private` has the State too, and checks what the author makes."""

    def __init__(self, blueprint: Blueprint, public: Marshaller, private: Marshaller) -> None:
        self._blueprint = blueprint
        self._types: dict[str, QName] = {}
        self.private = tuple(map(_document, self._schemas(private)))
        schemas = self._schemas(public)
        self._check_type_names(schemas)
        self._extend_base_fault(schemas[0])
        _add(schemas[0], XSD["element"], name=blueprint.creation.reply.name, type="gc:NewInstanceType")
        self.public = (*map(_document, schemas), Document(f"{blueprint.name}.wsdl", self._description()))

    def _schemas(self, marshaller: Marshaller) -> list[Element]:
        schemas = list(map(_tidied, marshaller.schemas()))
        own = schemas[0]
        own.remove(catalogue := _named(own, "complexType", marshaller.catalogue_type))
        for member in catalogue.iter(XSD["element"].tag):
            name, model = member.get("name", ""), member.get("type", "")
            _add(own, XSD["element"], name=name, type=model)
            self._types[name] = QName.from_text(model, own.nsmap)
        for method in (self._blueprint.creation, *self._blueprint.methods):
            _require_arguments(own, method)
            if method.results is not None and method is not self._blueprint.creation:
                for member in _members(own, method.reply):
                    _never_nil(member)
        return schemas

    def _check_type_names(self, schemas: list[Element]) -> None:
        seen: dict[tuple[str | None, str], str] = {}
        own = self._blueprint.namespace.uri
        for interface in (self._blueprint.name, f"{self._blueprint.name}Factory"):
            seen |= {(own, f"{interface}{end}".lower()): interface + end for end in ("PortType", "Service")}
        for schema in schemas:
            for name in (one.get("name", "") for one in schema.iterchildren(XSD["complexType"].tag)):
                key = (schema.get("targetNamespace"), name.lower().replace("_", ""))
                if (other := seen.setdefault(key, name)) != name:
                    raise mistake(self._blueprint.place, f"stubs would confuse the types {name} and {other}")

    def _extend_base_fault(self, own: Element) -> None:
        for namespace in (OGSI.uri, CORE.uri):
            _add(own, XSD["import"], namespace=namespace)
        for fault in self._blueprint.faults.values():
            declared = _named(own, "complexType", fault.model.get_type_name())
            fields = list(declared)
            _add(_add(declared, XSD["complexContent"]), XSD["extension"], base="ogsi:FaultType").extend(
                fields
            )
            for member in declared.iter(XSD["element"].tag):
                _never_nil(member)

    def _description(self) -> bytes:
        blueprint = self._blueprint
        fields = [field for field in blueprint.fields.values() if field.public]
        uris = dict.fromkeys((blueprint.namespace.uri, *(self._types[one.name].namespace for one in fields)))
        prefixes = {uri: f"n{index}" for index, uri in enumerate(uris)}
        scope = {"ogsi": OGSI.uri, **{prefix: uri for uri, prefix in prefixes.items()}}
        root = etree.Element(WSDL_2["description"].tag, {"targetNamespace": blueprint.namespace.uri}, scope)

        factory = _add(root, WSDL_2["interface"], name=f"{blueprint.name}Factory", extends="ogsi:Factory")
        _add(factory, WSDL_2["documentation"]).text = f"Makes instances of {blueprint.name}."
        _describe(factory, blueprint.creation)
        instance = _add(root, WSDL_2["interface"], name=blueprint.name, extends="ogsi:GridService")
        _add(instance, WSDL_2["documentation"]).text = blueprint.documentation
        for method in blueprint.methods:
            _describe(instance, method)
        for field in fields:
            model = self._types[field.name]
            _add(
                instance, SD["serviceData"], type=f"{prefixes[model.namespace]}:{model.local}", **_data(field)
            )
        return etree.tostring(root)


def fingerprint(state: Marshaller, fields: Iterable[Field]) -> str:
    """While this stays the same, so does what fits as an instance's state."""
    schemas = sorted(_document(_tidied(text)).text for text in state.schemas())
    return hashlib.sha256(repr((schemas, [field.min_occurs for field in fields])).encode()).hexdigest()


def _tidied(text: bytes) -> Element:
    """spyne gives every type an element, and declares every namespace that it has heard of."""
    schema = parse_xml(text)
    for element in schema.findall(XSD["element"].tag):
        schema.remove(element)
    references = (one.get(name, "") for one in schema.iter() for name in ("type", "base"))
    used = {"ogsi", "gc", *(text.partition(":")[0] for text in references if ":" in text)}
    etree.cleanup_namespaces(schema, {"ogsi": OGSI.uri, "gc": CORE.uri}, keep_ns_prefixes=sorted(used))
    return schema


def _members(own: Element, message: Part) -> Iterator[Element]:
    return _named(own, "complexType", message.model.get_type_name()).iter(XSD["element"].tag)


def _require_arguments(own: Element, method: Method) -> None:
    """As in Python, a parameter with no default must be given. spyne would pass None."""
    for member in () if method.defaults is None else _members(own, method.request):
        in_choice = member.getparent().tag == XSD["choice"].tag  # type: ignore[union-attr]
        optional = member.get("name") in (method.defaults or ()) or {"default", "maxOccurs"} & {
            *member.keys()
        }
        if not optional and not in_choice:
            member.attrib.pop("minOccurs", "")
        _never_nil(member)


def _never_nil(member: Element) -> None:
    """None is an absent element. One that may be either absent or nil is a JAXBElement in Java."""
    if member.get("maxOccurs") is None:
        member.attrib.pop("nillable", "")


def _describe(interface: Element, method: Method) -> None:
    operation = _add(interface, WSDL_2["operation"], name=method.name)
    _add(operation, WSDL_2["documentation"]).text = method.documentation
    _add(operation, WSDL_2["input"], element=f"n0:{method.request.name}")
    _add(operation, WSDL_2["output"], element=f"n0:{method.reply.name}")
    for fault in dict.fromkeys(fault.name for fault in method.faults):
        _add(operation, WSDL_2["outfault"], ref=f"n0:{fault}")


def _data(field: Field) -> dict[str, str]:
    most = field.model.Attributes.max_occurs
    return {
        "name": field.name,
        "minOccurs": str(field.min_occurs),
        "maxOccurs": "unbounded" if most == math.inf else str(most),
        "mutability": "mutable",
        "modifiable": str(field.modifiable).lower(),
    }


def _document(schema: Element) -> Document:
    """In a fixed order, which spyne's is not, and with each import where the container serves it."""
    own = schema.get("targetNamespace", "")
    for imported in schema.findall(XSD["import"].tag):
        if (namespace := imported.get("namespace", "")) == own:
            schema.remove(imported)
        imported.set("schemaLocation", file_name(namespace))
    schema[:] = sorted(schema, key=lambda one: (one.get("name", ""), one.tag, one.get("namespace", "")))
    etree.indent(schema)
    return Document(file_name(own), etree.tostring(schema))
