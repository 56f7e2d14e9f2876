"""An author's values as XML, through spyne's models and its XML protocol but none of its servers."""

import math
from collections.abc import Iterable
from datetime import datetime, time, timedelta
from types import SimpleNamespace
from typing import Any

import spyne
from lxml import etree
from spyne.const.xml import PREFMAP, XSI
from spyne.interface.xml_schema import XmlSchema
from spyne.model.binary import BINARY_ENCODING_HEX, BINARY_ENCODING_URLSAFE_BASE64
from spyne.model.enum import EnumBase
from spyne.protocol.xml import XmlDocument

from gridcontainer.authored._blueprint import Part
from gridcontainer.soap import Element, InvalidRequest, parse_base64

# spyne fixes a model's namespace for good, on its class, and services may share a model. So a model that
# names none is given this one, and each service puts its own in its place.
_OWN = "urn:gridcontainer:this-service"


class _Protocol(XmlDocument):  # type: ignore[misc]
    """Reads and writes what XML Schema says, where spyne alone would not. Input has been validated."""

    def from_element(self, ctx: None, cls: Any, element: Element) -> Any:
        if element.get(XSI("nil"), "").strip() in ("true", "1"):
            return cls.Attributes.default
        if issubclass(cls, spyne.ComplexModelBase) and (chosen := element.get(XSI("type"))):
            name = chosen.strip().rpartition(":")[2]
            kinds = (cls.__orig__ or cls).get_subclasses()
            cls = next((kind for kind in kinds if kind.get_type_name() == name), cls)
        if not element.text and issubclass(cls, spyne.SimpleModel) and cls.Attributes.default is not None:
            return "" if issubclass(cls, spyne.Unicode) else cls.Attributes.default
        return self.deserialization_handlers[cls](ctx, cls, element)

    def from_unicode(self, cls: Any, text: str | None, *more: Any) -> Any:
        if not issubclass(cls, spyne.Unicode):
            text = (text or "").strip()
        if issubclass(cls, spyne.DateTime) and not issubclass(cls, spyne.Date) and text:
            moment = datetime.fromisoformat(text)  # spyne takes -03:30 for -02:30.
            zone = cls.Attributes.as_timezone
            return moment if zone is None else moment.astimezone(zone)
        if issubclass(cls, spyne.Time) and text:
            return time.fromisoformat(text)  # spyne drops the zone.
        if issubclass(cls, spyne.Duration) and text and "." in text:
            whole, _, digits = text.removesuffix("S").partition(".")  # spyne rounds the fraction down.
            fraction = timedelta(seconds=float(f"0.{digits}"))
            return super().from_unicode(cls, f"{whole}S") + (-fraction if text[0] == "-" else fraction)
        if issubclass(cls, spyne.ByteArray) and cls.Attributes.encoding is BINARY_ENCODING_HEX:
            return (bytes.fromhex(text or ""),)
        if issubclass(cls, spyne.ByteArray) and cls.Attributes.encoding is not BINARY_ENCODING_URLSAFE_BASE64:
            return (parse_base64(text or ""),)
        return super().from_unicode(cls, text, *more)

    def to_unicode(self, cls: Any, value: Any, *more: Any, **options: Any) -> Any:
        if issubclass(cls, spyne.Double) and not math.isfinite(value):
            return "NaN" if math.isnan(value) else "INF" if value > 0 else "-INF"
        if issubclass(cls, spyne.Double):
            value = float(
                value
            )  # spyne writes the repr, and that of a Decimal or a numpy float names its type.
        if issubclass(cls, spyne.Duration):  # spyne writes 3.05 seconds as 3.50000.
            size, sign = abs(value), "-" if value < timedelta(0) else ""
            return f"{sign}P{size.days}DT{size.seconds}" + (
                f".{size.microseconds:06}S" if size.microseconds else "S"
            )
        text = super().to_unicode(cls, value, *more, **options)
        if cls.get_type_name() == "decimal" or isinstance(value, spyne.D):
            return format(spyne.D(text), "f")  # An exponent is not allowed.
        return text

    def iterable_from_element(self, ctx: None, cls: Any, element: Element) -> Any:
        return self.array_from_element(ctx, cls, element)  # State that had been iterated over would be empty.

    def complex_to_parent(self, ctx: None, cls: Any, value: Any, *more: Any, **options: Any) -> Any:
        if isinstance(value, str | bytes | int | float):  # spyne would write an empty element, or letters.
            raise TypeError(f"{value!r:.80} is not a {cls.get_type_name()}")
        if isinstance(value, dict) and (unknown := value.keys() - cls.get_flat_type_info(cls).keys()):
            raise TypeError(f"{cls.get_type_name()} has no field {unknown.pop()!r}")
        return super().complex_to_parent(ctx, cls, value, *more, **options)


def _give_namespace(model: Any, enclosing: str, seen: set[Any]) -> None:
    """spyne would use the name of the model's module, which depends on how it was imported."""
    if model in seen:
        return
    seen.add(model)
    if issubclass(model, spyne.XmlAttribute | spyne.XmlData):
        _give_namespace(model.type, enclosing, seen)
    elif issubclass(model, spyne.Array):
        _give_namespace(item := model.get_inner_type(), enclosing, seen)
        if model.__namespace__ is None:
            model.__namespace__ = enclosing if item.__namespace__ in (None, *PREFMAP) else item.__namespace__
    elif issubclass(model, spyne.ComplexModelBase | EnumBase):
        original = model.__orig__ or model
        original.__namespace__ = original.__namespace__ or enclosing
        model.__namespace__ = model.__namespace__ or original.__namespace__
        if issubclass(model, spyne.ComplexModelBase):
            relatives = (original, model.__extends__, *original.get_subclasses(), *model._type_info.values())
            for relative in filter(None, relatives):
                _give_namespace(relative, model.__namespace__, seen)


class Marshaller:
    def __init__(self, service: str, namespace: str, parts: Iterable[Part]) -> None:
        self.namespace = namespace
        # One model with each part as a member, so that spyne names and describes all their types.
        self.catalogue_type = f"{service}_"
        catalogue = spyne.ComplexModel.produce(_OWN, service, [(part.name, part.model) for part in parts])
        _give_namespace(catalogue, _OWN, set())
        catalogue.resolve_namespace(catalogue, _OWN)
        catalogue.__type_name__ = self.catalogue_type
        application = SimpleNamespace(tns=_OWN, name=service, services=(), classes=(catalogue,))
        self._interface = application.interface = spyne.Interface(application)
        self._scope = {
            self._interface.get_namespace_prefix(uri): uri for uri in sorted(self._interface.imports)
        }
        self._protocol = _Protocol(application, polymorphic=True)

    def schemas(self) -> list[bytes]:
        """As spyne writes them, the catalogue's first."""
        document = XmlSchema(self._interface)
        document.build_interface_document()
        schemas = sorted(document.schema_dict.values(), key=lambda one: one.get("targetNamespace") != _OWN)
        return [etree.tostring(schema).replace(_OWN.encode(), self.namespace.encode()) for schema in schemas]

    def write(self, part: Part, value: Any) -> str:
        holder = etree.Element("holder", nsmap=self._scope)
        self._protocol.to_parent(None, part.model, value, holder, _OWN, part.name)
        return etree.tostring(holder[0], encoding="unicode").replace(_OWN, self.namespace, 1)

    def read(self, model: Any, element: Element) -> Any:
        try:
            return self._protocol.from_element(None, model, element)
        except spyne.Fault as error:
            raise InvalidRequest(f"{error.faultstring:.500}") from None
        except (ValueError, OverflowError) as error:  # Legal in XML Schema, but beyond Python.
            raise InvalidRequest(
                f"a value in {etree.QName(element).localname} cannot be used: {error}"
            ) from None
