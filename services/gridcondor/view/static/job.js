// One job: where it stands and why, its timeline, its output and its ad.

import { fill, h, patch } from "../core/dom.js";
import { duration, moment, number, size } from "../core/format.js";
import { follow } from "../core/live.js";
import { may } from "../core/session.js";
import { Fault, Service } from "../core/soap.js";
import { card, empty, facts, heading, muted, searchBox } from "../core/widgets.js";
import { all } from "../core/xml.js";
import { showDag } from "./dag.js";
import { Output } from "./output.js";
import {
  ACTIONS,
  CONDOR,
  HELD,
  IDLE,
  Queue,
  SUSPENDED,
  commandOf,
  idOf,
  isRunning,
  literals,
  runTime,
  stateBadge,
  words,
} from "./queue.js";
import { Timeline } from "./timeline.js";

export async function showJob(view, { parts: [jobId], query, signal, name }) {
  name(`Job ${jobId}`);
  const queue = Queue.named(query, signal);
  const above = h("a", { href: queue.link() }, "Jobs");
  let found = await queue.find(jobId);
  if (!found.job) {
    const advice =
      "It is in neither the queue nor the history. The history keeps jobs only as long as the site's retention allows.";
    return fill(view, heading(`Job ${jobId}`, { above }), card(null, empty(`There is no job ${jobId}.`, advice)));
  }
  const [top, why, graph, summary, story, ad] = Array.from({ length: 6 }, () => h("div"));
  const [timeline, output] = [new Timeline(queue, jobId), new Output(queue, jobId)];
  let wanted = "";
  const showAd = () => patch(ad, attributes(found.job, wanted));

  async function load() {
    found = await queue.find(jobId);
    const { job, isQueued } = found;
    if (!job) throw new Fault("", `job ${jobId} has left the history`);
    const act = (action) => () => queue.act(action, [jobId]);
    const actions =
      isQueued &&
      may("write") &&
      ACTIONS.filter((one) => one.suits(job)).map((one) =>
        h("button", { type: "button", onclick: act(one) }, one.label),
      );
    const about = [
      job.JobBatchName != null && h("span.name", `${words(job.JobBatchName)} `),
      h("code", commandOf(job)),
    ];
    patch(top, heading(`Job ${jobId}`, { above, beside: stateBadge(job), about, actions }));
    patch(summary, factsOf(job, queue));
    showAd();
    output.follow(job);
    await Promise.all([
      follow(story, signal, () => timeline.load(job)),
      follow(why, signal, () => explanation(queue, job)),
    ]);
  }

  fill(
    view,
    top,
    why,
    graph,
    h("div.halves", card("Summary", summary), card("Timeline", story)),
    output.element,
    card(
      "Its ad",
      ad,
      searchBox("Filter the attributes", "", (words) => ((wanted = words.toLowerCase()), showAd())),
    ),
  );
  const host = Service.at(words(found.job.HostedBy), signal);
  if (host?.name.startsWith("DAGMan/")) showDag(graph, host, queue);
  await follow(top, signal, load, () =>
    found.isQueued ? queue.nextEvent(found.sequence, timeline.isOwn ? jobId : null) : new Promise(() => {}),
  );
}

async function explanation(queue, job) {
  if (![IDLE, HELD, SUSPENDED].includes(job.JobStatus)) return null;
  const reply = await queue.view.call(CONDOR, "explainJob", { jobId: idOf(job), scheduler: queue.scheduler.name });
  const reasons = all(reply, "reason").map((one) => one.textContent);
  return h("section.card.why", h("h2", "Why it waits"), h("p", reasons.join("\n")));
}

function factsOf(job, queue) {
  const link = (handle) => {
    const service = Service.at(words(handle));
    return service && h("a", { href: service.url }, service.name);
  };
  const amount = (value, show) => typeof value === "number" && show(value);
  const asked = [
    amount(job.RequestCpus, (cpus) => `${number(cpus)} CPU${cpus === 1 ? "" : "s"}`),
    amount(job.RequestMemory, (mib) => size(mib * 2 ** 20)),
    job.RequestGPUs > 0 && `${job.RequestGPUs} GPU`,
  ];
  const cpuSeconds = (Number(job.RemoteUserCpu) || 0) + (Number(job.RemoteSysCpu) || 0);
  const used = [
    cpuSeconds >= 0.01 && `${cpuSeconds < 10 ? `${number(cpuSeconds, 2)} s` : duration(cpuSeconds)} of CPU`,
    job.ResidentSetSize > 0 && size(job.ResidentSetSize * 1024),
  ];
  const dag = Number.isInteger(job.DAGManJobId) && `${job.DAGManJobId}.0`;
  return facts([
    ["Owner", words(job.User ?? job.Owner)],
    ["Submitted", moment(job.QDate * 1000)],
    [
      "Run time",
      job.JobCurrentStartDate != null && [
        duration(runTime(job)),
        job.NumJobStarts > 1 && muted(` in ${job.NumJobStarts} starts`),
      ],
    ],
    ["Asks for", asked.filter(Boolean).join(", ")],
    ["Has used", used.filter(Boolean).join(", ")],
    [isRunning(job) ? "Runs on" : "Ran on", words(job.RemoteHost ?? job.LastRemoteHost ?? job.GridJobId)],
    ["Folder", job.Iwd != null && h("code", words(job.Iwd))],
    ["Node", dag && [`${words(job.DAGNodeName)} of `, h("a", { href: queue.link(dag) }, `DAG ${dag}`)]],
    [
      "Cluster",
      h(
        "a",
        {
          href: queue.link(null, {
            q: job.ClusterId,
            ...(job.JobStatus === 3 || job.JobStatus === 4 ? { state: "ended" } : {}),
          }),
        },
        `All jobs of ${job.ClusterId}`,
      ),
    ],
    ["Service", link(job.HostedBy) ?? link(job.ManagedJob) ?? (isRunning(job) && link(job.ShadowHandle))],
  ]);
}

function attributes(job, wanted) {
  const shown = literals(job)
    .filter((pair) => pair.some((one) => one.toLowerCase().includes(wanted)))
    .sort(([a], [b]) => a.localeCompare(b));
  if (!shown.length) return empty("No attribute matches.");
  return h(
    "dl.ad",
    { tabindex: 0, "aria-label": "Attributes" },
    shown.map(([name, value]) => h("div", { "data-key": name }, h("dt", name), h("dd", h("code", value)))),
  );
}
