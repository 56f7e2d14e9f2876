// The first page: the services of this container, of its pool's members, and of containers that list themselves here.

import { fill, h, patch } from "./dom.js";
import { counted, number } from "./format.js";
import { Watch, follow, successive } from "./live.js";
import { ROOT } from "./session.js";
import { Fault, Service } from "./soap.js";
import { badge, card, empty, heading, muted, offsetPager, remember, searchBox, select, table } from "./widgets.js";
import {
  CORE,
  OGSI,
  WSRF_RP,
  all,
  attribute,
  below,
  escape,
  first,
  isStandard,
  localOf,
  record,
  resolve,
  tag,
  text,
} from "./xml.js";

const PAGE = 50;
const MOST_TRIED = 500; // A constraint takes a call for each service.
const MOST_MEMBERS = 200;
const AT_ONCE = 4;
const MEMBERSHIP = tag("http://docs.oasis-open.org/wsrf/sg-2", "ServiceGroupModification");
const dialectName = (uri) => (/xpath/i.test(uri) ? "XPath" : /classad/i.test(uri) ? "ClassAd" : uri);

export async function showRegistry(view, { query, signal, name }) {
  name("Services");
  const registry = new Service("Registry", undefined, signal);
  const dialects = (await registry.data(tag(WSRF_RP, "QueryExpressionDialect"))).map((one) => one.textContent);
  const dialect = dialects.at(-1);
  const watch = new Watch(registry, [MEMBERSHIP]);
  const [types, resolved, here, members] = [h("span"), h("div"), h("div"), h("div")];
  const [nextSearch, nextPage] = [successive(signal), successive(signal)];
  const filters = () => ({ text: query.get("q"), type: query.get("type"), where: query.get("where"), dialect });
  const narrow = (name) => (value) => (remember(query, { [name]: value }), search());

  function showPage(offset) {
    const signal = nextPage();
    const load = async () => {
      const found = await find(new Service("Registry", undefined, signal), filters(), offset, watch.name);
      patch(
        types,
        select("Port type", typeOptions(found.types, query.get("type")), query.get("type") ?? "", narrow("type")),
      );
      return listing(found, filters(), showPage) ?? nothingFound(filters());
    };
    // The watch outlasts each search, and only one may wait on it.
    follow(
      here,
      signal,
      load,
      query.get("where") ? null : () => (waiting ??= watch.wait().finally(() => (waiting = null))),
    );
  }

  function search() {
    const signal = nextSearch();
    showPage(0);
    follow(resolved, signal, () => resolution(query.get("q") ?? "", signal));
    showMembers(members, filters(), signal);
  }

  let waiting;
  fill(
    view,
    heading("Services", { about: "Everything that this container hosts, and what others have registered here." }),
    h(
      "div.tools",
      { role: "search" },
      searchBox("Name or handle", query.get("q"), narrow("q"), { placeholder: "Search by name, or paste a handle" }),
      types,
      searchBox(`${dialectName(dialect)} constraint`, query.get("where"), narrow("where"), {
        whole: true,
        placeholder: `${dialectName(dialect)} constraint on service data`,
      }),
    ),
    resolved,
    card(null, here),
    members,
  );
  search();
}

async function find(registry, { text: words, type, where, dialect }, offset, hidden) {
  const reply = await registry.call(CORE, "searchServices", {
    text: words,
    interface: type && { qname: type },
    offset,
    limit: where ? MOST_TRIED : PAGE,
  });
  const services = all(reply, "service").map((node) => {
    const fields = record(node);
    const types = all(node, "interface").map((one) => resolve(one));
    return { ...fields, types, service: registry.beside(fields.entry ?? fields.name) };
  });
  const types = all(reply, "interface").map((node) => [resolve(first(node, "name")), text(node, "count")]);
  const shown = services.filter((one) => one.name !== hidden); // This page's own subscription.
  const page = { types, offset, tried: services.length, total: Number(text(reply, "total")) };
  return { ...page, services: where ? await meeting(shown, dialect, where) : shown };
}

/** Those whose properties make the expression true, or have something that it selects. */
async function meeting(services, dialect, expression) {
  const body = `<QueryResourceProperties xmlns="${WSRF_RP}">
    <QueryExpression Dialect="${escape(dialect)}">${escape(expression)}</QueryExpression></QueryResourceProperties>`;
  const met = new Set();
  const awake = services.filter((one) => one.state !== "deactivated"); // A call would wake the others.
  await inTurn(awake, async (one) => {
    try {
      const answer = (await one.service.send(body)).firstElementChild;
      const isValue = answer.localName === "queryValue" && answer.namespaceURI === CORE;
      if (!isValue || attribute(answer, "value") === "true") met.add(one);
    } catch (error) {
      if (!(error instanceof Fault) || error.kind.startsWith("invalidquery")) throw error;
    }
  });
  return services.filter((one) => met.has(one));
}

async function inTurn(items, work) {
  const queue = items.values();
  const worker = async () => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
}

function typeOptions(types, chosen) {
  const family = (name) => (name.startsWith(`{${OGSI}}`) ? " in OGSI" : isStandard(name) ? " in WSRF" : "");
  const known = !chosen || types.some(([name]) => name === chosen) ? types : [...types, [chosen, 0]];
  const sorted = known.toSorted(
    ([a], [b]) => family(a).localeCompare(family(b)) || localOf(a).localeCompare(localOf(b)),
  );
  return [
    ["", "Any port type"],
    ...sorted.map(([name, count]) => [name, `${localOf(name)}${family(name)} (${number(count)})`]),
  ];
}

function listing({ services, offset, tried, total }, { where }, go) {
  const more = offsetPager(offset, tried, total, where ? MOST_TRIED : PAGE, go);
  if (!services.length && !more) return null;
  const named = (one) => [
    h("a.name", { href: one.service.url }, one.name),
    one.entry && badge(URL.canParse(one.url) ? new URL(one.url).host || "registered" : "registered"),
    one.state && one.state !== "running" && badge(one.state, one.state === "failed" ? "bad" : "warn"),
  ];
  const kind = (one) =>
    one.entry
      ? "Elsewhere"
      : one.name.includes("/")
        ? "Instance"
        : one.types.includes(tag(OGSI, "Factory"))
          ? "Factory"
          : "Service";
  const columns = [
    ["Name", (one) => h("div.named", named(one))],
    ["Kind", (one) => muted(kind(one)), "tight"],
    ["What it does", (one) => h("span.clipped", { title: one.description }, one.description), "wide fills"],
  ];
  return [table(columns, services, (one) => one.service.path), more];
}

function nothingFound({ where }) {
  const advice = where
    ? "A constraint is tried on each service that you may read. It finds those for which it is true, or in which it selects something."
    : "Try a shorter part of the name, or any port type.";
  return empty("No service here matches.", advice);
}

async function resolution(words, signal) {
  if (!/^gsh:/i.test(words)) return null;
  const body = `<findByHandle xmlns="${OGSI}"><handleSet><handle>${escape(words)}</handle></handleSet></findByHandle>`;
  const addressIn = (node) => attribute(below(node, "address")[0], "location") ?? "";
  try {
    const address = addressIn(await new Service("HandleResolver", undefined, signal).send(body));
    return h("p.notice", "This handle resolves to ", h("a", { href: Service.at(words)?.url ?? ROOT }, address));
  } catch (error) {
    const resolver = error.kind === "redirection" ? addressIn(error.detail) : await listedResolver(words, signal);
    if (!/^https?:\/\//.test(resolver)) throw error;
    const base = resolver.split("/services/")[0];
    const link = h("a", { href: `${base}/?${new URLSearchParams({ q: words })}`, rel: "noreferrer" }, base);
    return h("p.notice", "This handle is another container's. Resolve it at ", link);
  }
}

/** The container redirects only by the caller's own entries. A link takes no credential along, so any will do. */
async function listedResolver(handle, signal) {
  const wanted = `${handle.split("/", 3).join("/")}/HandleResolver`;
  const reply = await new Service("Registry", undefined, signal).call(CORE, "searchServices", { text: wanted });
  return (
    all(reply, "service")
      .map(record)
      .find((one) => one.entry && one.handle === wanted)?.url ?? ""
  );
}

/** A search goes to each member. Without one, a member's services are read when the reader asks. */
async function showMembers(region, filters, signal) {
  const isSearch = Boolean(filters.text || filters.type || filters.where);
  const sections = [];
  await follow(h("div"), signal, async () => {
    const reply = await new Service("Master", undefined, signal).call(CORE, "listMembers");
    const listed = all(reply, "member").map((node) => ({
      ...record(node),
      roles: all(node, "role").map((one) => one.textContent),
    }));
    const reachable = listed.filter(
      (one) => one.containerId && one.roles.some((role) => ["submit", "execute"].includes(role)),
    );
    sections.push(
      ...reachable.slice(0, MOST_MEMBERS).map((member) => memberSection(member, filters, isSearch, signal)),
    );
    const surplus = reachable.length - sections.length;
    fill(
      region,
      sections.length > 0 &&
        card(
          "Members of the pool",
          sections.map((one) => one.element),
          muted(counted(reachable.length, "container")),
        ),
      surplus > 0 &&
        h("p.muted", `${counted(surplus, "more member")} are not shown or searched. Paste a handle to reach one.`),
    );
  });
  if (isSearch) await inTurn(sections, (one) => one.show(0));
}

function memberSection(member, filters, isSearch, signal) {
  const [content, isLinked] = [h("div"), member.linked === "true"];
  const load = (offset) => async () => {
    if (!isLinked) return h("p.muted.padded", "It is out of touch.");
    const found = await find(new Service("Registry", member.containerId, signal), filters, offset).catch((error) => {
      throw error instanceof Fault ? new Fault("", error.message) : error; // One member's outage must not hold up the rest.
    });
    const shown = listing(found, filters, show);
    if (shown) element.open = true;
    return shown ?? h("p.muted.padded", "No service there matches.");
  };
  const show = (offset) => follow(content, signal, load(offset));
  const element = h(
    "details.row",
    { ontoggle: () => !isSearch && element.open && show(0) },
    h(
      "summary",
      h("span.name", member.name),
      muted(member.roles.join(", ")),
      !isLinked && badge("out of touch", "warn"),
    ),
    content,
  );
  return { element, show };
}
