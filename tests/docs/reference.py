"""Writes docs/services.md from wsdl/. Run it as `python -m tests.docs.reference`."""

from lxml import etree

from gridcontainer.soap._names import CORE, OGSI, XSD, Prefixes, QName
from gridcontainer.soap.contracts import COMMON_FAULTS, OASIS_COMMON_FAULTS, Contracts
from tests.pool import ROOT

PAGE = ROOT / "docs/services.md"
INTRODUCTION = """\
# Service reference

Every interface in [`wsdl/`](../wsdl). `python -m tests.docs.reference` writes this page from there, so edit
the contracts and not the page. [The pool's services](pool.md) explains how they are used together.

- A service also has all that its interface extends, and the interfaces that accompany those.
- `?` marks what may be left out, `*` what may also repeat, `+` what must come at least once, and `@` an XML
  attribute. Named [types](#types) are listed at the end.
- Besides the faults given, any operation may raise [the container's](container.md#faults), or in WSRF and
  WS-Notification [their common ones](wsrf.md#lifetimes).
- [`CheckpointServer`](checkpoints.md#where-they-are-kept) and [`Delegation`](security.md#delegation) are
  spyne classes, whose contracts are made from their code. As for any service, `gridcontainer inspect NAME
  --operations` lists what they offer.
"""
GROUPS = {
    "urn:gridcontainer:condor:1": "The pool",
    CORE.uri: "The container",
    OGSI.uri: "OGSI 1.0",
    None: "WSRF and WS-Notification",
    "urn:condor": "BirdBath",
}


def local(element):
    return etree.QName(element).localname


def mark(least, most):
    return ("*" if least == 0 else "+") if most > 1 else "?" if least == 0 else ""


def mark_of(element):
    return mark(
        int(element.get("minOccurs", 1)), float(element.get("maxOccurs", "1").replace("unbounded", "inf"))
    )


def table(header, rows):
    lines = [f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


class Reference:
    def __init__(self):
        self.contracts, self.declared, self.types = Contracts(), {}, {}
        for namespace, file in self.contracts.schema_files.items():
            for part in etree.fromstring(self.contracts.schema_text(file)).iterfind("*[@name]"):
                kind = "type" if local(part).endswith("Type") else local(part)
                self.declared[kind, QName(namespace, part.get("name"))] = part

    @staticmethod
    def spell(name):
        """Our own names need no prefix, and nor do XML Schema's."""
        own = name.namespace == XSD.uri or name.namespace.startswith("urn:gridcontainer")
        return name.local if own else Prefixes().spell(name).replace("ns0:", "bb:")

    def named_type(self, name):
        if ("type", name) in self.declared and name not in self.types:
            self.types[name] = None  # It may hold itself.
            self.types[name] = self.content(self.declared["type", name])
        return self.spell(name)

    def type_of(self, element):
        if name := element.get("type"):
            return self.named_type(QName.from_text(name, element.nsmap))
        return f"({self.content(element) or 'any'})"

    def content(self, parent, joint=", "):
        return joint.join(filter(None, map(self.member, parent.iterfind("*"))))

    def member(self, part):
        kind, name = local(part), part.get("name")
        target = QName.from_text(part.get("ref") or part.get("base") or "", part.nsmap)
        if kind == "element":
            declaration = part if name else self.declared["element", target]
            return f"`{name or target.local}{mark_of(part)}` {self.type_of(declaration)}"
        if kind == "attribute":
            label = f"`@{name or part.get('ref')}{'' if part.get('use') == 'required' else '?'}`"
            return f"{label} {self.type_of(part)}" if name else label
        if kind in ("group", "attributeGroup"):
            return self.content(self.declared[kind, target])
        if kind == "restriction" and (values := part.findall("{*}enumeration")):
            return " or ".join(f"`{value.get('value')}`" for value in values)
        if kind in ("extension", "restriction"):
            return ", ".join(filter(None, [self.named_type(target), self.content(part)]))
        if kind == "choice":
            return f"({self.content(part, ' or ')}){mark_of(part)}".replace(")*", ")\\*")
        if kind == "union":
            names = (QName.from_text(text, part.nsmap) for text in part.get("memberTypes", "").split())
            return " or ".join(filter(None, [*map(self.named_type, names), self.content(part, " or ")]))
        if kind == "list":
            return f"a list of {part.get('itemType').partition(':')[2]}"
        return {"any": f"`any XML{mark_of(part)}`", "annotation": ""}.get(kind) or self.content(part)

    def message(self, name):
        if name is None:
            return "None: it is one-way"
        element = self.declared["element", name]
        return self.type_of(element) if element.get("type") else self.content(element) or "Nothing"

    def link(self, name):
        return f"[{self.spell(name)}](#{self.spell(name).lower().replace(':', '')})"

    def operation(self, operation):
        faults = [name.local for name in operation.faults if name not in COMMON_FAULTS + OASIS_COMMON_FAULTS]
        renamed = operation.input.local != operation.name
        lines = [
            f"**`{operation.name}`**"
            + f", sent as `{operation.input.local}`" * renamed
            + f". {operation.documentation}",
            "",
            f"- Takes: {self.message(operation.input)}",
            f"- Answers: {self.message(operation.output)}",
        ]
        return "\n".join(lines + [f"- Faults: {', '.join(f'`{name}`' for name in faults)}"] * bool(faults))

    def service_data(self, data):
        kind = self.named_type(data.type) if data.type else self.type_of(self.declared["element", data.name])
        changes = data.mutability + ", modifiable" * data.modifiable
        return (
            f"`{data.name.local}{mark(data.min_occurs, data.max_occurs)}`",
            kind,
            changes,
            data.documentation,
        )

    def interface(self, interface):
        yield f"### {self.spell(interface.name)}"
        about = [interface.documentation]
        if interface.extends:
            about.append(f"Extends {', '.join(map(self.link, interface.extends))}.")
        if interface.accompanies:
            about.append(f"Accompanies {self.link(interface.accompanies)}.")
        yield " ".join(about)
        yield from map(self.operation, interface.operations)
        if interface.service_data:
            yield table(
                ("Service data", "Type", "Mutability", "Is"), map(self.service_data, interface.service_data)
            )

    def page(self):
        groups = {title: [] for title in GROUPS.values()}
        for name in sorted(self.contracts.interfaces, key=self.spell):
            groups[GROUPS.get(name.namespace, GROUPS[None])].append(name)
        parts = [
            INTRODUCTION.rstrip(),
            table(
                ("Part", "Interfaces"),
                ((title, ", ".join(map(self.link, groups[title]))) for title in groups),
            ),
        ]
        for title, names in groups.items():
            parts.append(f"## {title}")
            for name in names:
                parts += self.interface(self.contracts.interfaces[name])
        return "\n\n".join([*parts, *self.appendix()]) + "\n"

    def appendix(self):
        """What no operation names, since it travels in a wildcard; and then every type that was met."""
        operations = [one for interface in self.contracts.interfaces.values() for one in interface.operations]
        seen = {name for one in operations for name in (one.input, one.output)}
        seen |= {
            data.name for interface in self.contracts.interfaces.values() for data in interface.service_data
        }
        others = sorted(
            (name.local, name)
            for kind, name in self.declared
            if kind == "element" and name.namespace.startswith("urn:gridcontainer") and name not in seen
        )
        yield "## Other elements"
        yield "Creation parameters, events, headers, policies and faults."
        yield table(("Element", "Holds"), ((f"`{label}`", self.message(name)) for label, name in others))
        yield "## Types"
        yield "A type that begins with another's name extends or restricts it."
        rows = []
        for name, content in self.types.items():
            note = " ".join(
                self.declared["type", name].findtext("{*}annotation/{*}documentation", "").split()
            )
            rows.append((self.spell(name), ". ".join(filter(None, [content or "Nothing", note]))))
        yield table(("Type", "Holds"), sorted(rows))


if __name__ == "__main__":
    PAGE.write_text(Reference().page())
