// What a service's WSDL says: its operations, and the layout of each message.

import { XSD, all, first, isStandard, localOf, namespaceOf, parse, resolve, tag, text } from "./xml.js";

const WSDL = "http://schemas.xmlsoap.org/wsdl/";
const reference = (node, name) => node.hasAttribute(name) && resolve(node, node.getAttribute(name));
const schemaOf = (node) => (node.localName === "schema" ? node : schemaOf(node.parentElement));
export const documentation = (node) =>
  (text(first(node, "annotation") ?? node, "documentation") ?? "").replace(/\s+/g, " ").trim();

export class Description {
  #declared = new Map();

  /** Imports are fetched by file name from the service's own container, wherever the WSDL says they are. */
  static async of(service) {
    const source = await service.get(`${service.path}?wsdl`);
    const description = new Description(source);
    let unread = all(first(description.root, "types"), "schema");
    while (unread.length) {
      unread.forEach((schema) => description.#add(schema));
      const imports = unread.flatMap((schema) => [...all(schema, "import"), ...all(schema, "include")]);
      const files = new Set(imports.map((one) => one.getAttribute("schemaLocation")?.split("/").pop()));
      const wanted = [...files].filter((file) => file && !description.files.includes(file));
      description.files.push(...wanted);
      const fetch = async (file) => parse(await service.get(`${service.prefix}schemas/${encodeURIComponent(file)}`));
      unread = await Promise.all(wanted.map(fetch));
    }
    return description;
  }

  constructor(source) {
    Object.assign(this, { source, root: parse(source), files: [] });
    this.about = documentation(this.root);
  }

  #add(schema) {
    for (const node of schema.children) {
      const kind = node.localName.endsWith("Type") ? "type" : node.localName;
      this.#declared.set(`${kind} ${tag(schema.getAttribute("targetNamespace"), node.getAttribute("name"))}`, node);
    }
  }

  #find(kind, name) {
    return this.#declared.get(`${kind} ${name}`);
  }

  prefixOf(namespace) {
    return this.root.lookupPrefix(namespace);
  }

  get operations() {
    const bodies = new Map(
      all(this.root, "message").map((node) => [
        node.getAttribute("name"),
        reference(node.firstElementChild, "element"),
      ]),
    );
    return all(first(this.root, "portType"), "operation").map((node) => {
      const input = bodies.get(localOf(reference(first(node, "input"), "message")));
      const about = [documentation(node), documentation(this.#find("element", input))].filter(Boolean).join(" ");
      const faults = [...node.children].filter((one) => one.namespaceURI === WSDL && one.localName === "fault");
      const faultNames = faults.map((one) => localOf(bodies.get(one.getAttribute("name"))));
      return { name: node.getAttribute("name"), about, input, faults: faultNames, isStandard: isStandard(input) };
    });
  }

  /** The members of its resource properties document. */
  get properties() {
    const name = [...first(this.root, "portType").attributes].find((one) => one.localName === "ResourceProperties");
    return name ? this.element(resolve(this.root, name.value)).layout().members : [];
  }

  element(name) {
    const node = this.#find("element", name);
    return { name, isRequired: true, isRepeated: false, layout: () => this.#layoutOf(node) };
  }

  /** `members` and `attributes`; `simple`, if it holds text; `isMixed`. */
  #layoutOf(declaration) {
    const inline = declaration && (first(declaration, "complexType") ?? first(declaration, "simpleType"));
    return this.#layout(inline ?? (declaration && reference(declaration, "type")));
  }

  #layout(type) {
    const node = typeof type === "string" ? this.#find("type", type) : type;
    if (node?.localName !== "complexType") return { members: [], attributes: [], simple: this.#simple(type) };
    const content = first(node, "complexContent") ?? first(node, "simpleContent");
    const derived = first(content, "extension") ?? first(content, "restriction");
    const base = derived ? this.#layout(reference(derived, "base")) : { members: [], attributes: [] };
    const inherited = derived?.localName === "extension" ? base.members : [];
    return {
      members: [...inherited, ...this.#members(derived ?? node, true, null)],
      attributes: [...base.attributes, ...this.#attributes(derived ?? node)],
      simple: content?.localName === "simpleContent" ? base.simple : undefined,
      isMixed: node.getAttribute("mixed") === "true" || base.isMixed,
    };
  }

  /** A member with no name is a wildcard. `run` is the repeated choice or sequence that it is in, if any. */
  #members(parent, isRequired, run) {
    return [...parent.children]
      .filter((node) => node.localName !== "annotation")
      .flatMap((node, index) => {
        const isAlternative = parent.localName === "choice" && index > 0;
        const needed = isRequired && !isAlternative && node.getAttribute("minOccurs") !== "0";
        const isRepeated = !["0", "1", null].includes(node.getAttribute("maxOccurs"));
        const member = { isRequired: needed, isRepeated, run };
        if (["sequence", "choice", "all"].includes(node.localName))
          return this.#members(node, needed, run ?? (isRepeated ? node : null));
        if (node.localName === "group") return this.#members(this.#find("group", reference(node, "ref")), needed, run);
        if (node.localName === "any") return [member];
        if (node.localName !== "element") return [];
        if (node.hasAttribute("ref")) return [{ ...this.element(reference(node, "ref")), ...member }];
        return [{ ...member, name: this.#localName(node, "elementFormDefault"), layout: () => this.#layoutOf(node) }];
      });
  }

  #attributes(parent) {
    const grouped = all(parent, "attributeGroup").flatMap((node) =>
      this.#attributes(this.#find("attributeGroup", reference(node, "ref"))),
    );
    const own = all(parent, "attribute").map((node) => {
      const name = reference(node, "ref") || this.#localName(node, "attributeFormDefault");
      const declaration = node.hasAttribute("ref") ? this.#find("attribute", name) : node;
      return { name, isRequired: node.getAttribute("use") === "required", simple: this.#layoutOf(declaration).simple };
    });
    return [...grouped, ...own];
  }

  #localName(node, setting) {
    const schema = schemaOf(node);
    const isQualified = (node.getAttribute("form") ?? schema.getAttribute(setting)) === "qualified";
    return tag(isQualified && schema.getAttribute("targetNamespace"), node.getAttribute("name"));
  }

  /** Its built-in `base`, and any `choices` or `pattern`. */
  #simple(type) {
    if (!type) return { base: "string" };
    if (typeof type === "string" && namespaceOf(type) === XSD) return { base: localOf(type) };
    const node = typeof type === "string" ? this.#find("type", type) : type;
    const [restriction, union] = [first(node, "restriction"), first(node, "union")];
    const firstMember = union?.getAttribute("memberTypes")?.trim().split(/\s+/)[0];
    if (union) return this.#simple(firstMember ? resolve(union, firstMember) : first(union, "simpleType"));
    if (!restriction) return { base: "string" };
    const facet = (name) => all(restriction, name).map((one) => one.getAttribute("value"));
    const inherited = this.#simple(reference(restriction, "base") || first(restriction, "simpleType"));
    const choices = facet("enumeration");
    return {
      ...inherited,
      ...(choices.length && { choices }),
      pattern: facet("pattern")[0] ?? inherited.pattern,
      least: facet("minInclusive")[0],
    };
  }
}
