// Any service's data, kept up to date.

import { fill, h, patch } from "./dom.js";
import { counted } from "./format.js";
import { Watch, follow } from "./live.js";
import { Fault, Service } from "./soap.js";
import { card, empty, muted, problem } from "./widgets.js";
import {
  OGSI,
  WSNT,
  XSI,
  all,
  attribute,
  attributesOf,
  below,
  first,
  isStandard,
  localOf,
  resolve,
  tag,
  tagOf,
  text,
} from "./xml.js";

const MOST_VALUES = 25;
const MOST_CHILDREN = 300;
const LONGEST_TEXT = 4000;
const NAMES = tag(OGSI, "serviceDataName");
const ALWAYS_LONG = /^(entry|Entry)$/;
const ENDING = tag("http://docs.oasis-open.org/wsrf/rl-2", "ResourceTermination");

export async function showServiceData(region, service, description, showHeading) {
  const known = await service.data(NAMES, tag(WSNT, "TopicExpression"));
  const topics = known.filter((one) => one.localName === "TopicExpression").map((one) => resolve(one));
  // A list of structures may be a whole queue, so it is read only while the reader has it open.
  const isList = (one) =>
    one.isRepeated && (isStandard(one.name) ? ALWAYS_LONG.test(localOf(one.name)) : !one.layout().simple);
  const lists = new Set(description.properties.filter(isList).map((one) => one.name));
  const declared = known.filter((one) => tagOf(one) === NAMES).map((one) => resolve(one));
  const watch = new Watch(service, [ENDING, ...topics.filter((name) => declared.includes(name) && !lists.has(name))]);
  const opened = new Map();
  let names = [];
  let values = [];

  async function read(name) {
    const refused = (error) => (error instanceof Fault ? () => problem(error) : Promise.reject(error));
    const makeView = await service.data(name).then(shown, refused);
    if (opened.has(name)) opened.set(name, makeView);
  }

  function row(name) {
    const toggle = async ({ target }) => {
      if (!target.open) return opened.delete(name);
      opened.set(name, () => muted("Reading…"));
      await read(name).catch(() => {});
      patch(region, content());
    };
    const value = lists.has(name)
      ? h("details", { ontoggle: toggle }, h("summary", "Values"), opened.get(name)?.())
      : shown(values.filter((one) => tagOf(one) === name))();
    return h("div", { "data-key": name }, h("dt", { title: name }, localOf(name)), h("dd", value));
  }

  function content() {
    const isOwn = (name) =>
      !isStandard(name) ||
      /^(entry|content|memberServiceLocator|sinkLocator|subscriptionExpression)$/.test(localOf(name));
    const [own, standard] = [names.filter(isOwn), names.filter((name) => !isOwn(name))];
    return [
      card(
        null,
        own.length
          ? h("dl.data", own.map(row))
          : empty("It has no service data of its own.", "What the standards give every service is below."),
      ),
      card(
        null,
        h(
          "details.row",
          h("summary", h("span.name", "Standard elements"), muted(standard.length)),
          h("dl.data", standard.map(row)),
        ),
      ),
    ];
  }

  async function load() {
    names = (await service.data(NAMES)).map((one) => resolve(one));
    values = await service.data(...names.filter((name) => !lists.has(name)));
    await Promise.all([...opened.keys()].map(read));
    showHeading(values);
    return content();
  }

  fill(region);
  await follow(region, service.signal, load, watch.wait);
}

/** A function that makes their view. */
function shown(values) {
  const surplus = values.length - MOST_VALUES;
  return () =>
    values.length
      ? [
          values.slice(0, MOST_VALUES).map((one) => h("div.value", view(one))),
          surplus > 0 && muted(`and ${counted(surplus, "more value")}`),
        ]
      : muted("none");
}

function view(node) {
  if (node.getAttributeNS(XSI, "nil") === "true") return muted("nil");
  if (node.localName === "reference") return scalar(attribute(below(node, "address")[0], "location") ?? "");
  const attributes = attributesOf(node).filter((one) => one.namespaceURI !== XSI);
  if (!node.children.length && !attributes.length) return scalar(node.textContent);
  const pairs = [
    ...attributes.map((one) => [one.localName, scalar(one.value)]),
    ...(node.children.length || !node.textContent ? [] : [["value", scalar(node.textContent)]]),
    ...[...node.children]
      .slice(0, MOST_CHILDREN)
      .map((child) =>
        isPair(child) ? [text(child, "name"), view(first(child, "value"))] : [child.localName, view(child)],
      ),
  ];
  const list = h(
    "dl.tree",
    pairs.map(([term, value]) => [h("dt", term), h("dd", value)]),
  );
  if (pairs.length <= 8) return list;
  const name = [...node.children].find((child) => isPair(child) && /^name$/i.test(text(child, "name")));
  return h(
    "details",
    h(
      "summary",
      text(name, "value") ?? text(node, "name") ?? node.localName,
      " ",
      muted(counted(node.children.length + attributes.length, "field")),
    ),
    list,
  );
}

const isPair = (node) => all(node, "name").length === 1 && all(node, "value").length === 1 && node.children.length <= 3;

function scalar(words) {
  const service = Service.at(words);
  if (service) return h("a", { href: service.url }, h("code", words));
  return words ? h("code", words.length > LONGEST_TEXT ? `${words.slice(0, LONGEST_TEXT)}…` : words) : muted("empty");
}
