// The same call, for curl and for zeep. The token comes from the environment, and is never shown.

import { NUMBERS } from "./sample.js";
import { envelope } from "./soap.js";
import { XSI, attributesOf, localOf, pretty, resolve, tagOf } from "./xml.js";

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const string = JSON.stringify; // Python reads it the same.
const KEYWORDS =
  /^(and|as|assert|async|await|break|class|continue|def|del|elif|else|except|finally|for|from|global|if|import|in|is|lambda|nonlocal|not|or|pass|raise|return|try|while|with|yield|None|True|False)$/;
const isIdentifier = (name) => /^[A-Za-z_]\w*$/.test(name) && !KEYWORDS.test(name);

export function curlCall(url, request) {
  return [
    `curl -u ":$GRIDCONTAINER_TOKEN" ${shellWord(url)} \\`,
    `  -H 'Content-Type: text/xml' --data-binary \\\n${shellWord(envelope(pretty(request)))}`,
  ].join("\n");
}

export function zeepCall(url, operation, layout, request) {
  const keyword = ([name, value]) => (isIdentifier(name) ? `${name}=${value}` : `**{${string(name)}: ${value}}`);
  const isBare = layout.simple && !layout.attributes.length;
  const arguments_ = isBare ? [scalar(request, layout.simple)] : fields(request, layout).map(keyword);
  const call = `${isIdentifier(operation) ? `service.${operation}` : `service[${string(operation)}]`}(${arguments_.map((one) => `\n    ${one},`).join("")}${arguments_.length ? "\n" : ""})`;
  const imports = [
    "import os",
    "import zeep",
    call.includes("etree.") && "from lxml import etree",
    call.includes("b64decode(") && "from base64 import b64decode",
  ];
  return [
    ...imports.filter(Boolean),
    "",
    `client = zeep.Client(${string(`${url}?wsdl`)})`,
    'client.transport.session.auth = ("", os.environ["GRIDCONTAINER_TOKEN"])',
    `print(client.${call})`,
  ].join("\n");
}

const dictionary = (pairs) => `{${pairs.map(([name, value]) => `${string(name)}: ${value}`).join(", ")}}`;
const list = (items) => `[${items.join(", ")}]`;

/** zeep calls text, wildcards and repeated groups `_value_1`, `_value_2` and so on. */
function fields(node, layout) {
  const pairs = attributesOf(node)
    .filter((one) => one.namespaceURI !== XSI)
    .map((one) => [one.localName, string(one.value)]);
  if (layout.simple) return [["_value_1", scalar(node, layout.simple)], ...pairs];
  const memberOf = (child) =>
    layout.members.find((one) => one.name === tagOf(child)) ?? layout.members.find((one) => !one.name);
  const slotOf = (member) => member?.run ?? member;
  const unnamed = [...new Set(layout.members.filter((one) => one.run || !one.name).map(slotOf))];
  for (const [slot, children] of Map.groupBy(node.children, (child) => slotOf(memberOf(child)))) {
    const member = memberOf(children[0]);
    if (!member) continue;
    const values = children.map((child) =>
      member.run ? dictionary([[child.localName, value(child, memberOf(child))]]) : value(child, member),
    );
    const name = unnamed.includes(slot) ? `_value_${unnamed.indexOf(slot) + 1}` : localOf(member.name);
    pairs.push([name, member.run || member.isRepeated ? list(values) : values[0]]);
  }
  if (layout.isMixed && !node.children.length)
    pairs.push(["_value_1", `zeep.xsd.AnyObject(zeep.xsd.String(), ${string(node.textContent)})`]);
  return pairs;
}

function value(node, member) {
  if (!member.name)
    return `etree.fromstring(${string(new XMLSerializer().serializeToString(node).replace(/>\s+</g, "><"))})`;
  if (node.getAttributeNS(XSI, "nil") === "true") return "zeep.xsd.Nil";
  const layout = member.layout();
  return layout.simple && !layout.attributes.length ? scalar(node, layout.simple) : dictionary(fields(node, layout));
}

function scalar(node, { base }) {
  const text = node.textContent;
  if (base === "boolean") return ["true", "1"].includes(text.trim()) ? "True" : "False";
  if (NUMBERS.test(base) && /^\s*-?(0|[1-9]\d*)(\.\d+)?\s*$/.test(text)) return text.trim();
  if (base === "base64Binary") return `b64decode(${string(text)})`;
  return string(base === "QName" ? resolve(node) : text);
}
