// Reading and writing XML. A parsed document is only ever read: none of its nodes enters the page.

export const CORE = "urn:gridcontainer:core:1";
export const OGSI = "http://www.gridforum.org/namespaces/2003/03/OGSI";
export const WSA = "http://www.w3.org/2005/08/addressing";
export const WSNT = "http://docs.oasis-open.org/wsn/b-2";
export const WSRF_RL = "http://docs.oasis-open.org/wsrf/rl-2";
export const WSRF_RP = "http://docs.oasis-open.org/wsrf/rp-2";
export const XSD = "http://www.w3.org/2001/XMLSchema";
export const XSI = "http://www.w3.org/2001/XMLSchema-instance";
const XMLNS = "http://www.w3.org/2000/xmlns/";

const policy = window.trustedTypes?.createPolicy("xml", { createHTML: (source) => source });

export function parse(source) {
  const document = new DOMParser().parseFromString(policy?.createHTML(source) ?? source, "text/xml");
  const error = document.querySelector("parsererror");
  if (error) throw new SyntaxError((error.querySelector("div") ?? error).textContent.trim());
  return document.documentElement;
}

export const escape = (text) => String(text).replace(/[&<>"]/g, (mark) => `&${ENTITIES[mark]};`);
const ENTITIES = { "&": "amp", "<": "lt", ">": "gt", '"': "quot" };

/** An element with simple children. An array repeats one, null or "" leaves it out, and `{qname}` is a name. */
export function element(namespace, name, fields = {}) {
  const child = (field, value) =>
    value.qname
      ? `<${field} xmlns:n="${escape(namespaceOf(value.qname))}">n:${escape(localOf(value.qname))}</${field}>`
      : `<${field}>${escape(value)}</${field}>`;
  const isGiven = (value) => value != null && value !== "";
  const content = Object.entries(fields).flatMap(([field, values]) =>
    [values]
      .flat()
      .filter(isGiven)
      .map((value) => child(field, value)),
  );
  return `<${name} xmlns="${escape(namespace)}">${content.join("")}</${name}>`;
}

export const all = (parent, name) => [...(parent?.children ?? [])].filter((child) => child.localName === name);
export const first = (parent, name) => all(parent, name)[0];
export const text = (parent, name) => first(parent, name)?.textContent;
export const below = (parent, name) => [...(parent?.getElementsByTagNameNS("*", name) ?? [])];
export const attributesOf = (node) => [...node.attributes].filter((one) => one.namespaceURI !== XMLNS);
export const attribute = (node, name) => node && attributesOf(node).find((one) => one.localName === name)?.value;

/** The simple children of an element, by name. */
export const record = (node) => Object.fromEntries([...node.children].map((one) => [one.localName, one.textContent]));

/** A qualified name is held as `{namespace}local`, which the container reads too. */
export const tag = (namespace, local) => (namespace ? `{${namespace}}${local}` : local);
export const tagOf = (node) => tag(node.namespaceURI, node.localName);
export const localOf = (name) => name.slice(name.lastIndexOf("}") + 1);
export const namespaceOf = (name) => name.slice(1, Math.max(name.lastIndexOf("}"), 1));
export const isStandard = (name) => /^\{http:\/\/(docs\.oasis-open|www\.gridforum)\.org\//.test(name);

export function resolve(node, written = node.textContent) {
  const [local, prefix = null] = written.trim().split(":").reverse();
  return written.trim().startsWith("{") ? written.trim() : tag(node.lookupNamespaceURI(prefix), local);
}

/** Indented, with only the namespace declarations that it uses. */
export function pretty(root) {
  const source = new XMLSerializer().serializeToString(root);
  const isUsed = ({ name, localName }) => !name.startsWith("xmlns:") || source.includes(`${localName}:`);
  const write = (node, indent) => {
    const attributes = [...node.attributes].filter(isUsed).map((one) => ` ${one.name}="${escape(one.value)}"`);
    const start = `${indent}<${node.tagName}${attributes.join("")}`;
    const words = [...node.childNodes].filter((one) => one instanceof Text).map((one) => one.data);
    const own = escape(words.join("")).replaceAll("&quot;", '"');
    const hasText = own.trim() || (own && words.length === node.childNodes.length);
    if (!node.children.length) return hasText ? `${start}>${own}</${node.tagName}>` : `${start}/>`;
    const inner = [...node.children].map((child) => write(child, `${indent}  `));
    return [`${start}>${own.trim()}`, ...inner, `${indent}</${node.tagName}>`].join("\n");
  };
  return write(root, "");
}
