// The page of any service. It has no code for a particular one: all comes from the WSDL and the service data.

import { fill, h, patch } from "./dom.js";
import { duration, moment, number } from "./format.js";
import { RETRY_MS, follow, rest, sleep, successive } from "./live.js";
import { showOperations } from "./operations.js";
import { Description } from "./schema.js";
import { showServiceData } from "./service-data.js";
import { ROOT } from "./session.js";
import { Fault, Service } from "./soap.js";
import {
  badge,
  card,
  copyable,
  empty,
  facts,
  heading,
  listing,
  muted,
  offsetPager,
  problem,
  table,
} from "./widgets.js";
import { CORE, OGSI, all, attribute, below, isStandard, localOf, record, resolve, tag, tagOf, text } from "./xml.js";

const TABS = [
  ["", "Service data"],
  ["operations", "Operations"],
  ["subscriptions", "Subscriptions"],
  ["wsdl", "WSDL"],
];
const IDENTITY = ["gridServiceHandle", "gridServiceReference", "terminationTime", "factoryLocator", "interface"].map(
  (name) => tag(OGSI, name),
);
const PAGE = 50;
const LAG_MS = 2000; // Lag grows with no event to tell of it.

export async function showService(view, { parts: [member, name], query, signal, name: entitle }, plugins) {
  const service = new Service(name, member, signal);
  const above = [h("a", { href: ROOT }, "Services"), service.member && ` / member ${service.member.slice(0, 8)}`];
  entitle(name);
  let description;
  try {
    description = await Description.of(service);
  } catch (error) {
    if (!(error instanceof Fault) || error.isPassing) throw error;
    const advice =
      "An instance is gone once it is destroyed or its lifetime is over, and its handle is never used again.";
    return fill(
      view,
      heading(name, { above }),
      problem(error),
      error.kind === "nosuchservice" && card(null, empty("Nothing lives at this address.", advice)),
    );
  }
  const [top, region, tab] = [h("div"), h("div"), query.get("tab") ?? ""];
  const showHeading = (values, refusal) => {
    const types = values.filter((one) => tagOf(one) === tag(OGSI, "interface")).map((one) => resolve(one));
    const links = plugins
      .flatMap((plugin) => plugin.linksOf(service, types))
      .map(([label, href]) => h("a.button", { href }, label));
    const member = values.find((one) => one.localName === "memberServiceLocator");
    const address = attribute(below(member, "address")[0], "location") ?? "";
    if (/^https?:\/\//i.test(address) && !address.startsWith(ROOT))
      links.push(h("a.button", { href: address, title: address, rel: "noreferrer" }, "Open it in its own container"));
    patch(
      top,
      heading(name, { above, about: description.about, actions: links }),
      refusal ? problem(refusal) : card(null, identity(service, values, types)),
    );
  };
  let refusal, values;
  const identify = async () => {
    refusal = undefined;
    values = await service
      .data(...IDENTITY)
      .catch((error) => (error instanceof Fault ? ((refusal = error), []) : Promise.reject(error)));
    showHeading(values, refusal);
  };
  await identify();
  const tabs = TABS.map(([id, label]) =>
    h("a", { href: service.url + (id && `?tab=${id}`), "aria-current": id === tab && "page" }, label),
  );
  fill(view, top, h("nav.tabs", { "aria-label": "Parts of this service" }, tabs), region);

  const handle = values.find((one) => one.localName === "gridServiceHandle")?.textContent ?? "gsh://container/Name";
  if (tab === "operations") showOperations(region, service, description, handle, query);
  else if (tab === "subscriptions") showSubscriptions(region, service);
  else if (tab === "wsdl") fill(region, wsdl(service, description));
  else if (refusal)
    fill(region, card(null, empty("Its data cannot be read.", "Its operations and its WSDL are public.")));
  while (refusal?.isPassing) await rest(RETRY_MS, signal).then(identify); // As a stopped service may be started.
  if (!refusal && !TABS.some(([id]) => id && id === tab))
    await showServiceData(region, service, description, showHeading);
}

function identity(service, values, types) {
  const of = (name) => values.filter((one) => tagOf(one) === tag(OGSI, name));
  const reference = (node) => {
    const until = attribute(node, "goodUntil");
    return h(
      "div",
      copyable(attribute(below(node, "address")[0], "location"), "Copy the address"),
      until && muted(` good until ${moment(until)}`),
    );
  };
  const factory = Service.at(text(of("factoryLocator")[0], "handle") ?? "");
  const shown = types.filter(
    (name) => !isStandard(name) || (name.startsWith(`{${OGSI}}`) && !/GridService|NotificationSource/.test(name)),
  );
  return facts([
    ["Handle", of("gridServiceHandle").map((one) => h("div", copyable(one.textContent, "Copy the handle")))],
    ["Reference", of("gridServiceReference").map(reference)],
    ["Lifetime", lifetime(service, of("terminationTime")[0])],
    ["Factory", factory && h("a", { href: factory.url }, factory.name)],
    [
      "Port types",
      h(
        "div.named",
        shown.map((name) =>
          h("a.badge.plain", { href: `${ROOT}?${new URLSearchParams({ type: name })}`, title: name }, localOf(name)),
        ),
        muted(`and ${types.length - shown.length} standard ones`),
      ),
    ],
  ]);
}

function lifetime(service, node) {
  const [after, before] = [attribute(node, "after"), attribute(node, "before")];
  if (!service.name.includes("/")) return "As long as its container";
  if (!before || before === "infinity") return "Until it is destroyed";
  const left = (Date.parse(before) - Date.parse(attribute(node, "timestamp"))) / 1000;
  return [
    `Until ${moment(before)} `,
    muted(`in ${duration(left)}`, after !== before && moment(after) && `; means to stay until ${moment(after)}`),
  ];
}

function showSubscriptions(region, service) {
  const [content, next] = [h("div"), successive(service.signal)];
  const state = (one) =>
    one.paused === "true"
      ? badge("Paused", "warn")
      : one.deliveryError
        ? [badge("Failing", "bad"), h("div.muted.small", one.deliveryError)]
        : badge(one.consumer ? "Pushing" : "Pulled", "good");
  const lag = ({ backlog, lag }) =>
    backlog === "0" ? muted("none") : `${number(backlog)}${backlog === "10000" ? "+" : ""} behind, ${duration(lag)}`;
  const columns = [
    [
      "Subscription",
      (one) => h("a", { href: service.beside(one.name).url }, h("code", one.name.split("/")[1].slice(0, 8))),
    ],
    ["Owner", (one) => one.owner, "wide"],
    ["Consumer", (one) => (one.consumer ? h("code", one.consumer) : muted("none")), "wide"],
    ["State", state],
    ["Lag", lag, "number"],
  ];
  const show = (offset) => {
    const signal = next();
    const load = async () => {
      const reply = await new Service("Registry", service.member, signal).call(CORE, "listSubscriptions", {
        producer: service.name,
        offset,
        limit: PAGE,
      });
      const [rows, total] = [all(reply, "subscription").map(record), Number(text(reply, "total"))];
      if (!total)
        return empty(
          "No subscriptions.",
          "Your own are listed here, or everyone's if you are an administrator. This makes one:",
          `gridcontainer watch ${service.member ? `gsh://${service.member}/` : ""}${service.name}`,
        );
      return [table(columns, rows, (one) => one.name), offsetPager(offset, rows.length, total, PAGE, show)];
    };
    follow(content, signal, load, () => sleep(LAG_MS, signal));
  };
  fill(region, card(null, content));
  show(0);
}

function wsdl(service, description) {
  const link = (words, href) => h("a", { href, target: "_blank" }, words);
  const schemas = description.files.map((file) =>
    link(file, `${ROOT}${service.prefix}schemas/${encodeURIComponent(file)}`),
  );
  return [
    card(
      null,
      facts([
        [
          "WSDL",
          h("div.named", link("SOAP 1.1", `${service.url}?wsdl`), link("SOAP 1.2", `${service.url}?wsdl=soap12`)),
        ],
        ["Schemas", h("div.named", schemas)],
      ]),
    ),
    listing(description.source, "the WSDL"),
  ];
}
