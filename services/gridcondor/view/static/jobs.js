// The queue and the history, a page at a time. The Scheduler does the filtering.

import { fill, h, patch } from "../core/dom.js";
import { duration, moment, number } from "../core/format.js";
import { follow, successive } from "../core/live.js";
import { may, session } from "../core/session.js";
import { Fault, Service } from "../core/soap.js";
import { card, choice, empty, heading, muted, remember, searchBox, select, table } from "../core/widgets.js";
import { CORE, all, record, tag } from "../core/xml.js";
import { Pages } from "./paging.js";
import { ACTIONS, CONDOR, Queue, commandOf, idOf, queryAds, runTime, stateBadge, words } from "./queue.js";

const PAGE = 50;
const PROJECTION = [
  ...[
    "ClusterId",
    "ProcId",
    "JobStatus",
    "Owner",
    "JobBatchName",
    "DAGNodeName",
    "Cmd",
    "Args",
    "Arguments",
    "HoldReason",
  ],
  ...[
    "QDate",
    "EnteredCurrentStatus",
    "JobCurrentStartDate",
    "RemoteWallClockTime",
    "ExitCode",
    "ExitBySignal",
    "ExitSignal",
  ],
];
const STATES = {
  "": { label: "Queued" },
  running: { label: "Running", constraint: "JobStatus == 2 || JobStatus == 6 || JobStatus == 7" },
  idle: { label: "Idle", constraint: "JobStatus == 1" },
  held: { label: "Held", constraint: "JobStatus == 5" },
  ended: { label: "Ended" },
};
const TOTALS = { running: "totalRunningJobs", idle: "totalIdleJobs", held: "totalHeldJobs" };
const SEARCHED = ["Owner", "JobBatchName", "DAGNodeName", "Cmd"]; // Jobs of a cluster share these, so it is judged once.

export async function showJobs(view, { query, signal, name }) {
  name("Jobs");
  const queues = await queuesHere(signal);
  if (!queues.length) {
    const advice = "This container has no Scheduler, and nor does a member that is in touch.";
    return fill(view, heading("Jobs"), card(null, empty("There is no queue here.", advice)));
  }
  if (!query.has("scheduler") && !query.has("member")) remember(query, queues[0].place);
  const [states, actions, content] = [h("div"), h("div.actions"), h("div")];
  const [next, pages, chosen] = [successive(signal), new Pages(PAGE, show), new Set()];
  const narrow = (changes) => (remember(query, changes), pages.rewind(), chosen.clear(), fill(actions), show());
  const state = () => (Object.hasOwn(STATES, query.get("state")) ? query.get("state") : "");

  function show() {
    const signal = next();
    const queue = Queue.named(query, signal);
    const isFiltered = query.has("q") || query.has("where");
    let page;
    let totals;

    function draw() {
      const canSteer = may("write") && state() !== "ended";
      const selected = page.ads.filter((job) => chosen.has(idOf(job)));
      const act = (action) => async () =>
        (await queue.act(action, selected.filter(action.suits).map(idOf))) && (chosen.clear(), show());
      const choose =
        (jobs) =>
        ({ target }) => (jobs.forEach((job) => chosen[target.checked ? "add" : "delete"](idOf(job))), draw());
      const button = (action) => (selected.some(action.suits) ? { onclick: act(action) } : { "aria-disabled": "true" });
      const labels = Object.entries(STATES).map(([key, { label }]) => [
        key,
        [label, key in totals && muted(number(totals[key]))],
      ]);
      patch(
        states,
        choice("State", labels, state(), (one) => narrow({ state: one })),
      );
      patch(
        actions,
        canSteer &&
          page.ads.length > 0 &&
          ACTIONS.map((action) => h("button", { type: "button", ...button(action) }, action.label)),
      );
      if (!page.ads.length && !pages.cursor) return patch(content, nothing(state(), isFiltered));
      const box = (label, jobs) =>
        h("input", {
          type: "checkbox",
          "aria-label": label,
          checked: jobs.length > 0 && jobs.every((job) => chosen.has(idOf(job))),
          onchange: choose(jobs),
        });
      const boxes = canSteer
        ? [[box("Select all on this page", page.ads), (job) => box(`Select job ${idOf(job)}`, [job]), "tight"]]
        : [];
      patch(
        content,
        table([...boxes, ...columns(queue, state())], page.ads, idOf),
        pages.pager(page, isFiltered ? null : totals[state()]),
      );
    }

    async function load() {
      const wanted = {
        ...filter(state(), query.get("q") ?? "", query.get("where")),
        projection: PROJECTION,
        limit: PAGE,
        cursor: pages.cursor,
      };
      const counting = queue.scheduler.data(...Object.values(TOTALS).map((name) => tag(CONDOR, name)));
      const [found, counts] = await Promise.all([
        queryAds(queue.scheduler, state() === "ended" ? "queryHistory" : "queryJobs", wanted),
        counting,
      ]);
      const values = counts.map((one) => Number(one.textContent));
      totals = Object.fromEntries([
        ["", values.reduce((a, b) => a + b)],
        ...Object.keys(TOTALS).map((key, index) => [key, values[index]]),
      ]);
      page = found;
      draw();
    }

    follow(content, signal, load, () => queue.nextEvent(page.sequence));
  }

  const current = queues.findIndex(({ place }) =>
    ["scheduler", "member"].every((key) => place[key] === query.get(key)),
  );
  fill(
    view,
    heading("Jobs", {
      actions:
        queues.length > 1 &&
        select(
          "Queue",
          queues.map(({ label }, index) => [String(index), label]),
          String(current),
          (index) => narrow(queues[index].place),
        ),
    }),
    h(
      "div.tools",
      { role: "search" },
      searchBox("Search the jobs", query.get("q"), (q) => narrow({ q }), {
        placeholder: "Search by id, owner, name or program",
      }),
      searchBox("ClassAd constraint", query.get("where"), (where) => narrow({ where }), {
        whole: true,
        placeholder: "ClassAd constraint, such as RequestCpus > 1",
      }),
    ),
    h("section.card", h("header", states, actions), content),
  );
  show();
}

/** This container's, those of the members that submit, and private ones that the reader may see. */
async function queuesHere(signal) {
  const registry = new Service("Registry", undefined, signal);
  const [found, members] = await Promise.all([
    registry.call(CORE, "searchServices", { interface: { qname: tag(CONDOR, "Scheduler") }, limit: 50 }),
    registry.beside("Master").call(CORE, "listMembers"),
  ]);
  const names = all(found, "service")
    .map(record)
    .filter((one) => !one.entry)
    .map((one) => one.name);
  const isReadable = (name) =>
    name === "Scheduler" ||
    registry
      .beside(name)
      .data(tag(CONDOR, "engine"))
      .catch((error) => (error instanceof Fault ? false : Promise.reject(error)));
  const readable = await Promise.all(names.map(isReadable));
  const submitting = all(members, "member")
    .filter((node) => all(node, "role").some((role) => role.textContent === "submit"))
    .map(record);
  return [
    ...names
      .filter((_, index) => readable[index])
      .map((name) => ({ label: name, place: { scheduler: name === "Scheduler" ? null : name, member: null } })),
    ...submitting
      .filter((one) => one.linked === "true" && one.containerId !== session.containerId)
      .map((one) => ({ label: one.name, place: { scheduler: null, member: one.containerId } })),
  ];
}

function filter(state, search, where) {
  const jobId = /^\d{1,10}(\.\d{1,10})?$/.test(search) ? search : null;
  const pattern = `"${search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/[\\"]/g, "\\$&")}"`;
  const texts = SEARCHED.map((name) => `${name} ?: ""`).join(', "\\n", ');
  const mentions = search && !jobId && `regexp(${pattern}, strcat(${texts}), "i")`;
  // The reader's own is first, so that the place of an error in it is nearly right.
  const clauses = [where, STATES[state].constraint, mentions].filter(Boolean);
  return {
    before: { jobId },
    constraint: clauses.length > 1 ? clauses.map((one) => `(${one})`).join(" && ") : clauses[0],
  };
}

function columns(queue, state) {
  const what = (job) => {
    const [name, command] = [words(job.DAGNodeName ?? job.JobBatchName), commandOf(job)];
    return h(
      "span.clipped",
      { title: command },
      name && h("span.name", `${name} `),
      h("code", { class: name ? "muted" : null }, command),
    );
  };
  return [
    ["Job", (job) => h("a.name", { href: queue.link(idOf(job)) }, idOf(job)), "tight"],
    ["State", (job) => h("span", { title: words(job.HoldReason) || null }, stateBadge(job)), "tight"],
    ["Name and command", what, "fills"],
    ["Owner", (job) => words(job.Owner), "wide"],
    [
      state === "ended" ? "Ended" : "Submitted",
      (job) => muted(moment(1000 * (state === "ended" ? job.EnteredCurrentStatus : job.QDate))),
      "number wide",
    ],
    [
      "Run time",
      (job) => (runTime(job) || job.JobCurrentStartDate ? duration(runTime(job)) : muted("–")),
      "number wide",
    ],
  ];
}

function nothing(state, isFiltered) {
  if (isFiltered)
    return empty(
      "No job matches.",
      state === "ended"
        ? "Jobs that have not ended are under Queued."
        : "Jobs that have left the queue are under Ended.",
    );
  if (state === "ended")
    return empty("No job has ended yet.", "Completed and removed jobs will be here, the newest first.");
  if (state) return empty(`No job is ${state}.`);
  return empty(
    "The queue is empty.",
    "Submit a file, and its jobs appear here at once.",
    "gridcontainer submit job.sub",
  );
}
