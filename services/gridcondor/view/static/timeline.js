// What has happened to a job: its events or, for those who may not have them, the dates in its ad.

import { h } from "../core/dom.js";
import { counted, duration, moment } from "../core/format.js";
import { muted } from "../core/widgets.js";
import { all, record, text } from "../core/xml.js";
import { COMPLETED, CONDOR, HELD, REMOVED, words } from "./queue.js";

const MOST_SHOWN = 100;
const KINDS = {
  Submit: ["Submitted", "plain"],
  Execute: ["Started", "busy"],
  Terminated: ["Ended", "good"],
  Aborted: ["Removed", "plain"],
  Held: ["Held", "warn"],
  Evicted: ["Evicted", "warn"],
  Suspended: ["Suspended", "warn"],
  Disconnected: ["Out of touch", "warn"],
  ShadowException: ["Could not start", "bad"],
  GridSubmit: ["Sent to its job manager", "plain"],
  GridResourceDown: ["Its job manager is out of touch", "warn"],
  GridResourceUp: ["Its job manager is back", "plain"],
  NodeExecute: ["A node started", "busy"],
  NodeTerminated: ["A node ended", "plain"],
  Unsuspended: ["Continued", "busy"],
  ReconnectFailed: ["Lost", "bad"],
};

export class Timeline {
  isOwn = true;
  #events = [];
  #after = 0;

  constructor(queue, jobId) {
    Object.assign(this, { queue, jobId });
  }

  async load(job) {
    try {
      while (this.isOwn && (await this.#read()));
    } catch (error) {
      if (error.kind !== "notauthorized") throw error;
      this.isOwn = false;
    }
    const isWhole = this.#events[0]?.type === "Submit";
    const events = isWhole
      ? this.#events
      : [...fromDates(job).filter((one) => !this.#events.length || one.type === "Submit"), ...this.#events];
    const note = !this.isOwn
      ? "Only its owner gets its events, so these dates are from its ad."
      : !isWhole && job.Materialized !== false && "Earlier events are no longer kept.";
    return [
      events.length > MOST_SHOWN &&
        h("p.muted.padded", `After ${counted(events.length - MOST_SHOWN, "earlier event")}:`),
      h("ol.timeline", events.map((event, index) => item(event, events[index - 1])).slice(-MOST_SHOWN)),
      note && h("p.muted.small.padded", note),
    ];
  }

  async #read() {
    const reply = await this.queue.scheduler.call(CONDOR, "GetEvents", {
      after: this.#after,
      jobId: this.jobId,
      brief: true,
    });
    const events = all(reply, "event").map(record);
    this.#events.push(
      ...events.filter((one) => one.type !== "Gap").map((one) => ({ ...one, time: Date.parse(one.time) })),
    );
    this.#after = text(reply, "sequence");
    return events.length > 0;
  }
}

function fromDates(job) {
  const last = { [COMPLETED]: "Terminated", [REMOVED]: "Aborted", [HELD]: "Held" }[job.JobStatus];
  const ending = job.ExitBySignal === true ? { exitSignal: words(job.ExitSignal) } : { exitCode: words(job.ExitCode) };
  return [
    { type: "Submit", time: job.QDate * 1000 },
    { type: "Execute", time: job.JobCurrentStartDate * 1000 },
    last && {
      type: last,
      time: job.EnteredCurrentStatus * 1000,
      reason: words(job.RemoveReason ?? job.HoldReason),
      ...(last === "Terminated" && ending),
    },
  ].filter((one) => one?.time);
}

function item(event, before) {
  const [label, tone] = KINDS[event.type] ?? [
    event.type.replace(/\B[A-Z]/g, (one) => ` ${one.toLowerCase()}`),
    "plain",
  ];
  const result = event.exitSignal
    ? ` by signal ${event.exitSignal}`
    : event.exitCode
      ? ` with exit code ${event.exitCode}`
      : "";
  const hasFailed = event.exitSignal || Number(event.exitCode);
  const gap = before && (event.time - before.time) / 1000;
  return h(
    "li",
    { class: hasFailed ? "bad" : tone },
    h("div", h("span.name", label), result, event.reason && h("div.muted.small", event.reason)),
    h("span.number", gap >= 1 && muted(`+${duration(gap)} `), moment(event.time)),
  );
}
