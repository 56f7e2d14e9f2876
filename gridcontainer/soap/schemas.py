"""A set of XML schemas, one for each namespace, which are served as files and validate as one.

A long one is written in parts: NAME.PART.xsd is served as a part of NAME.xsd.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from lxml import etree

from gridcontainer.soap._faults import Fault, InvalidRequest
from gridcontainer.soap._names import XSD
from gridcontainer.soap._respelling import respell
from gridcontainer.soap._xml import Element, name_of, new_parser, parse_xml, qname_in


class ContractError(Exception):
    """A contract cannot be used, or a service does not meet its own."""


class Document(NamedTuple):
    name: str
    text: bytes
    file: Path | None = None  # None if it was generated. Such schemas may each hold a part of a namespace.


class Schemas:
    def __init__(self, documents: Iterable[Document]) -> None:
        self.schema_files: dict[str, str] = {}  # By namespace.
        self._schemas: dict[str, Element] = {}  # By file name.
        for document in sorted(
            documents, key=lambda one: (not one.name.endswith(".xsd"), one.name.count("."))
        ):
            try:
                self._take(document, parse_xml(document.text))
            except (Fault, ValueError) as error:
                raise ContractError(f"{document.file}: {error}" if document.file else str(error)) from None
        try:
            self._validator = self._compile()
        except etree.XMLSchemaParseError as error:
            raise ContractError(f"a schema is not valid: {error}") from None

    def _take(self, document: Document, schema: Element) -> None:
        namespace = schema.get("targetNamespace", "")
        whole = re.sub(r"\.[^.]+\.xsd$", ".xsd", document.name) if document.file else document.name
        if self.schema_files.get(namespace) == whole and (document.file is None or whole != document.name):
            _merge(self._schemas[whole], schema)
        elif document.name in self._schemas or namespace in self.schema_files:
            raise ValueError(
                f"another schema already has the name {document.name} or the namespace {namespace}"
            )
        else:
            self._schemas[document.name], self.schema_files[namespace] = schema, document.name

    def schema_text(self, file_name: str) -> bytes | None:
        schema = self._schemas.get(file_name)
        return None if schema is None else etree.tostring(schema, xml_declaration=True, encoding="UTF-8")

    def _compile(self) -> etree.XMLSchema:
        contracts = self

        class Resolver(etree.Resolver):
            def resolve(self, url: str, public_id: str, context: Any) -> Any:  # type: ignore[override]
                text = contracts.schema_text(url.rpartition("/")[2]) or b"<missing/>"
                # A wildcard's content is checked by the operation that opens it, which has a fault for it.
                text = text.replace(b'processContents="lax"', b'processContents="skip"')
                return self.resolve_string(text, context, base_url=url)

        parser = new_parser()
        parser.resolvers.add(Resolver())
        root = parser.makeelement(XSD["schema"].tag)
        for namespace, file_name in self.schema_files.items():
            etree.SubElement(root, XSD["import"].tag, namespace=namespace, schemaLocation=file_name)
        return etree.XMLSchema(root)

    def validate(self, element: Element) -> None:
        if self._validator.validate(element):
            return
        respell(element)
        if self._validator.validate(element):
            return
        error = next(iter(self._validator.error_log))  # type: ignore[call-overload]
        cause = (
            error.message if len(error.message) < 600 else f"{error.message[:300]}...{error.message[-200:]}"
        )
        place = _place(element, error.path or "")
        raise InvalidRequest(f"{place} breaks its schema at line {error.line}: {cause}")


def _place(root: Element, path: str) -> str:
    """Name the steps of libxml2's path, such as `/*/*[2]/p:a`. Stubs send one line, so that says little."""
    element, steps = root, [str(name_of(root))]
    for name, position in re.findall(r"/([^/\[]+)(?:\[(\d+)\])?", path)[1:]:
        local = name.rpartition(":")[2]
        found = [child for child in element if local in ("*", name_of(child).local)]
        if not found:  # libxml2 cuts long names short.
            break
        parent, element = element, found[int(position or 1) - 1]
        namesakes = list(parent.iterchildren(element.tag))
        steps.append(name_of(element).local + (f"[{namesakes.index(element) + 1}]" if namesakes[1:] else ""))
    return "/".join(steps)


def _merge(schema: Element, addition: Element) -> None:
    def key(component: Element) -> tuple[str, str | None]:
        return component.tag, component.get("name") or component.get("namespace")

    known = {key(component): component for component in schema}
    for component in list(addition):
        if key(component) not in known:
            # A new element, since a moved one would lose the prefixes that only its attributes use.
            copy = etree.SubElement(schema, component.tag, dict(component.items()), component.nsmap)  # type: ignore[arg-type]
            copy.extend(component)
            if copy.tag == XSD["import"].tag:
                schema.insert(0, copy)
        elif _meaning(component) != _meaning(known[key(component)]):
            raise ValueError(
                f"two services give {component.get('name')} different meanings in the namespace"
                f" {schema.get('targetNamespace')}"
            )


def _meaning(component: Element) -> list[object]:
    return [
        (
            one.tag,
            {key: qname_in(one, str(text)) if key in ("type", "base") else text for key, text in one.items()},
        )
        for one in component.iter()
    ]
