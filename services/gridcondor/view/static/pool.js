// The pool at a glance: its load now and over time, who is using it, and its slots.

import { fill, h, patch, svg } from "../core/dom.js";
import { number, size } from "../core/format.js";
import { follow, successive } from "../core/live.js";
import { Service } from "../core/soap.js";
import { badge, card, choice, empty, heading, muted, remember, table } from "../core/widgets.js";
import { all, first, record, text } from "../core/xml.js";
import { Chart } from "./chart.js";
import { Pages } from "./paging.js";
import { CONDOR, Queue, queryAds, words } from "./queue.js";

const SPANS = [
  ["600", "10 min"],
  ["3600", "Hour"],
  ["86400", "Day"],
  ["2592000", "30 days"],
];
const QUIET_SECONDS = 10;
const MOST_USERS = 25;
const SLOTS_PER_PAGE = 10;

export function showPool(view, { query, signal, name }) {
  name("Pool");
  const [tiles, shares, slots] = [h("div"), h("div"), h("div")];
  const charts = [
    new Chart(
      "Slots",
      [
        { label: "CPUs", tone: "plain", value: (point) => point.cpus },
        { label: "Claimed", tone: "busy", value: (point) => point.claimedCpus, isFilled: true },
      ],
      signal,
    ),
    new Chart(
      "Throughput",
      [{ label: "Jobs completed a minute", tone: "good", value: (point) => point.rate, isFilled: true }],
      signal,
    ),
    new Chart(
      "Queue",
      [
        { label: "Idle", tone: "plain", value: (point) => point.idle, isFilled: true },
        { label: "Held", tone: "warn", value: (point) => point.held },
        { label: "Running", tone: "busy", value: (point) => point.running, isFilled: true },
      ],
      signal,
    ),
  ];
  const [next, nextSlots] = [successive(signal), successive(signal)];
  const slotPages = new Pages(SLOTS_PER_PAGE, showSlots);

  function showSlots() {
    const signal = nextSlots();
    return follow(slots, signal, () => slotTable(new Service("Collector", undefined, signal), slotPages));
  }

  function show(span) {
    const signal = next();
    const service = new Service("PoolView", undefined, signal);
    let reply;
    const ask = async (after) =>
      (reply = await service.call(CONDOR, "queryLoad", { span, after, wait: after && QUIET_SECONDS }));
    const load = async () => {
      if (!reply) await ask();
      const [now, step] = [pointIn(first(reply, "now")), Number(text(reply, "step"))];
      const points = withRates(all(reply, "point").map(pointIn), step);
      for (const chart of charts) chart.show({ points, step, from: now.time - span, to: now.time });
      patch(tiles, summary(now, span));
      await Promise.all([
        follow(shares, signal, () => shareTable(service.beside("Accountant"), now.cpus)),
        showSlots(),
      ]);
    };
    follow(tiles, signal, load, () => ask(text(reply, "version")));
  }

  const span = SPANS.find(([seconds]) => seconds === query.get("span"))?.[0] ?? SPANS[0][0];
  fill(
    view,
    heading("Pool", {
      actions: choice("Time span", SPANS, span, (one) => (remember(query, { span: one }), show(one))),
    }),
    tiles,
    h(
      "div.charts",
      charts.map((chart) => chart.element),
    ),
    h("div.halves", card("Shares by user", shares), card("Slots now", slots)),
  );
  show(span);
}

function pointIn(node) {
  const { time, ...figures } = record(node);
  return {
    ...Object.fromEntries(Object.entries(figures).map(([name, value]) => [name, Number(value)])),
    time: Date.parse(time) / 1000,
  };
}

/** Jobs a minute, over at least a minute, or jobs that end together would make a comb. */
function withRates(points, step) {
  const seconds = Math.max(step, 60);
  return points.map((point, index) => {
    const recent = points
      .slice(Math.max(index - 60 / step, 0), index + 1)
      .filter((one) => one.time > point.time - seconds);
    return { ...point, rate: (recent.reduce((sum, one) => sum + one.completed, 0) * 60) / seconds };
  });
}

const ownQueue = () => new Queue(new Service("Scheduler"));

function summary(now, span) {
  const tile = (label, value, href, note) =>
    h(
      href ? "a.card.tile" : "div.card.tile",
      { href },
      muted(label),
      h("strong", number(value), note && muted(` ${note}`)),
    );
  const jobs = (state) => ownQueue().link(null, { state });
  const period = { 600: "10 minutes", 3600: "an hour", 86400: "a day", 2592000: "30 days" }[span];
  return h(
    "div.tiles",
    tile("CPUs claimed", now.claimedCpus, null, `of ${number(now.cpus)}`),
    tile("Running", now.running, jobs("running")),
    tile("Idle", now.idle, jobs("idle")),
    tile("Held", now.held, jobs("held")),
    tile(`Completed in ${period}`, now.completed, jobs("ended")),
  );
}

function meter(part, whole) {
  const width = `${Math.min(part / (whole || 1), 1) * 100}%`;
  return svg(
    "svg.meter",
    { role: "img", "aria-label": `${number(part)} of ${number(whole)} CPUs` },
    svg("rect", { width, height: "100%" }),
  );
}

async function shareTable(accountant, cpus) {
  const projection = ["Name", "Priority", "WeightedResourcesUsed", "WeightedAccumulatedUsage"];
  const { ads } = await queryAds(accountant, "queryPriorities", {
    constraint: "!IsAccountingGroup",
    projection,
    limit: 10000,
  });
  if (!ads.length)
    return empty(
      "Nobody has run a job yet.",
      "Each user's share of the CPUs will be here, with the priority that decides it.",
    );
  const [used, total] = [
    (ad) => Number(ad.WeightedResourcesUsed) || 0,
    (ad) => Number(ad.WeightedAccumulatedUsage) || 0,
  ];
  const busiest = ads.toSorted((a, b) => used(b) - used(a) || total(b) - total(a)).slice(0, MOST_USERS);
  const columns = [
    ["User", (ad) => h("span.name", words(ad.Name))],
    ["Share now", (ad) => h("div.share", meter(used(ad), cpus), `${number((100 * used(ad)) / (cpus || 1))}%`), "tight"],
    ["Priority", (ad) => h("span", { title: "Lower is better" }, number(ad.Priority)), "number wide"],
    ["CPU hours", (ad) => number(total(ad) / 3600, 2), "number"],
  ];
  return [
    table(columns, busiest, (ad) => words(ad.Name)),
    ads.length > MOST_USERS && h("p.muted.padded", `The busiest of ${number(ads.length)} users.`),
  ];
}

async function slotTable(collector, pages) {
  const projection = ["Name", "SlotType", "State", "Activity", "Cpus", "Memory", "RemoteUser", "RemoteOwner"];
  const page = await queryAds(collector, "queryAds", {
    before: { adType: "Machine" },
    projection,
    limit: pages.size,
    cursor: pages.cursor,
  });
  if (!page.ads.length && !pages.cursor)
    return empty("The pool has no slots.", "This prints the command that adds a machine:", "gridcontainer invite HOST");
  const state = ({ State, Activity, SlotType, Cpus }) => {
    if (State === "Unclaimed")
      return SlotType === "Partitionable" && !Cpus ? badge("All in use") : badge("Free", "good");
    return State === "Claimed"
      ? badge(Activity === "Idle" ? "Claimed" : words(Activity), Activity === "Suspended" ? "warn" : "busy")
      : badge(words(State), "warn");
  };
  const columns = [
    [
      "Slot",
      (slot) => h("span.clipped", { title: words(slot.RemoteUser ?? slot.RemoteOwner) || null }, words(slot.Name)),
      "fills",
    ],
    ["State", state],
    ["CPUs", (slot) => number(slot.Cpus ?? 0), "number"],
    ["Memory", (slot) => size((Number(slot.Memory) || 0) * 2 ** 20), "number wide"],
  ];
  return [table(columns, page.ads, (slot) => words(slot.Name)), pages.pager(page)];
}
