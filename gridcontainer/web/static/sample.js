// A request that is ready to send. What is optional is there too, in comments.

import { OGSI, WSA, WSNT, WSRF_RP, escape, localOf, namespaceOf, tag } from "./xml.js";

const DEEPEST_OPTIONAL = 2;
const DEEPEST = 12;
const BY_TYPE = {
  boolean: "false",
  duration: "PT1H",
  QName: "ogsi:interface",
  base64Binary: "",
  hexBinary: "",
  anyURI: "urn:example",
  date: "2030-01-01",
  time: "12:00:00",
};
const FOR_PATTERNS = ["1.0", "text", "1", "0".repeat(64)];
export const NUMBERS = /^(.*([iI]nt|[lL]ong|[sS]hort|[bB]yte|[iI]nteger)|decimal|double|float)$/;

const names = (wrapper) => [`<ogsi:${wrapper}>`, "  <ogsi:name>ogsi:terminationTime</ogsi:name>", `</ogsi:${wrapper}>`];
// The standards leave these open, so no schema says what goes in them.
const CONTENT = {
  [tag(OGSI, "queryExpression")]: names("queryByServiceDataNames"),
  [tag(OGSI, "subscriptionExpression")]: names("subscribeByServiceDataNames"),
  [tag(OGSI, "updateExpression")]: names("deleteByServiceDataNames"),
  [tag(WSRF_RP, "QueryExpression")]: ["true()"],
  [tag(WSA, "Address")]: [`${WSA}/anonymous`],
  [tag(WSNT, "Topic")]: ["wsrf-rl:TerminationTime"],
};
const DIALECTS = {
  [tag(WSRF_RP, "QueryExpression")]: "http://www.w3.org/TR/1999/REC-xpath-19991116",
  [tag(WSNT, "Topic")]: "http://docs.oasis-open.org/wsn/t-1/TopicExpression/Simple",
};

export function sampleRequest(description, input, handle) {
  const prefixes = new Map();

  function spell(name) {
    const namespace = namespaceOf(name);
    if (namespace && !prefixes.has(namespace))
      prefixes.set(namespace, description.prefixOf(namespace) ?? `ns${prefixes.size}`);
    return namespace ? `${prefixes.get(namespace)}:${localOf(name)}` : name;
  }

  function declare(content) {
    for (const [, prefix] of content.matchAll(/(?:^|<)([\w-]+):(?!\/)/g))
      spell(tag(description.root.lookupNamespaceURI(prefix), "_"));
    return content;
  }

  /** `optional` counts the optional elements that this one is, or is inside. */
  function write(member, optional, depth) {
    const [name, layout] = [spell(member.name), member.layout()];
    const needed = layout.attributes.filter((one) => one.isRequired && one.name !== "Dialect");
    const attributes = needed.map((one) => ` ${spell(one.name)}="${escape(declare(valueOf(one.simple)))}"`);
    if (layout.attributes.some((one) => one.name === "Dialect"))
      attributes.push(` Dialect="${DIALECTS[member.name] ?? "urn:example"}"`);
    const value = member.name === tag(OGSI, "handle") ? handle : layout.simple && valueOf(layout.simple);
    const lines =
      (CONTENT[member.name] ?? (value == null ? null : [escape(value)]))?.map(declare) ??
      children(layout, optional, depth + 1);
    const start = `<${name}${attributes.join("")}`;
    if (!lines.length) return [`${start}/>`];
    if (!lines[0].startsWith("<")) return [`${start}>${lines[0]}</${name}>`];
    return [`${start}>`, ...lines.map((line) => `  ${line}`), `</${name}>`];
  }

  function children(layout, optional, depth) {
    return layout.members.flatMap((member) => {
      if (!member.name) return member.isRequired ? ['<example xmlns="urn:example"/>'] : [];
      if (depth > DEEPEST || (!member.isRequired && optional >= DEEPEST_OPTIONAL)) return [];
      const lines = write(member, optional + !member.isRequired, depth);
      if (member.isRequired || optional) return lines;
      return lines.length === 1 ? [`<!-- ${lines[0]} -->`] : ["<!--", ...lines, "-->"];
    });
  }

  const source = write(description.element(input), 0, 0).join("\n");
  const declarations = [...prefixes].map(([namespace, prefix]) => `xmlns:${prefix}="${escape(namespace)}"`);
  return source.replace(/^<[^\s/>]+/, (start) =>
    [start, ...declarations].join(declarations.length > 1 ? "\n    " : " "),
  );
}

function valueOf({ base, choices, pattern, least }) {
  if (choices) return choices[0];
  if (NUMBERS.test(base)) return least ?? "1";
  if (base === "dateTime") return new Date(Date.now() + 3600e3).toISOString().replace(/\.\d+/, "");
  return (pattern && FOR_PATTERNS.find((one) => matches(one, pattern))) ?? BY_TYPE[base] ?? "text";
}

function matches(value, pattern) {
  try {
    return new RegExp(`^(?:${pattern})$`).test(value);
  } catch {
    return false; // XML Schema has classes that JavaScript lacks.
  }
}
