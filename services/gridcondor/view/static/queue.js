// A Scheduler's queue, and what a job's ad says.

import { counted, sentence } from "../core/format.js";
import { ROOT } from "../core/session.js";
import { Fault, Service } from "../core/soap.js";
import { badge, confirmed, toast } from "../core/widgets.js";
import { all, element, text } from "../core/xml.js";

export const CONDOR = "urn:gridcontainer:condor:1";
export const [IDLE, RUNNING, REMOVED, COMPLETED, HELD, TRANSFERRING, SUSPENDED] = [1, 2, 3, 4, 5, 6, 7];
const QUIET_SECONDS = 10; // Others' events are not told, and nor is usage.

// JavaScript would show 1.0 as 1, and round a large integer.
const spellings = new WeakMap();
function noteSpelling(key, value, context) {
  if (typeof value === "number" && context?.source && context.source !== String(value))
    spellings.set(this, (spellings.get(this) ?? new Map()).set(key, context.source));
  return value;
}

/** A page of ads from any of the pool's queries. */
export async function queryAds(service, operation, { before = {}, constraint, projection, limit, cursor }) {
  const reply = await service.call(CONDOR, operation, {
    ...before,
    constraint,
    projection,
    format: "json",
    limit,
    cursor,
  });
  return {
    ads: JSON.parse(text(reply, "json"), noteSpelling),
    next: text(reply, "next"),
    sequence: text(reply, "sequence"),
  };
}

export class Queue {
  constructor(scheduler) {
    this.scheduler = scheduler;
    this.view = scheduler.beside("PoolView");
  }

  static named(query, signal) {
    return new Queue(new Service(query.get("scheduler") ?? "Scheduler", query.get("member") ?? undefined, signal));
  }

  link(jobId, filters = {}) {
    const { name, member } = this.scheduler;
    const query = new URLSearchParams({
      ...(name !== "Scheduler" && { scheduler: name }),
      ...(member && { member }),
      ...filters,
    });
    return `${ROOT}view/jobs${jobId ? `/${jobId}` : ""}${query.size ? `?${query}` : ""}`;
  }

  /** Its ad, if it has one, and the event after which to follow it. */
  async find(jobId) {
    const queued = await queryAds(this.scheduler, "queryJobs", { before: { jobId } });
    const { ads } = queued.ads.length ? queued : await queryAds(this.scheduler, "queryHistory", { before: { jobId } });
    return { job: ads[0], isQueued: queued.ads.length > 0, sequence: queued.sequence };
  }

  nextEvent(after, jobId) {
    return this.scheduler.call(CONDOR, "GetEvents", { after, wait: QUIET_SECONDS, jobId, limit: 1, brief: true });
  }

  /** Whether it was done. The reader is told either way, even on another page. */
  async act({ label, operation, done }, jobIds) {
    const jobs = jobIds.length === 1 ? `job ${jobIds[0]}` : counted(jobIds.length, "job");
    const consequence = "A running job is stopped. This cannot be undone.";
    if (operation === "removeJobs" && !(await confirmed(`${label} ${jobs}?`, consequence, label))) return false;
    try {
      const reply = await this.scheduler.send(element(CONDOR, operation, { jobId: jobIds }), { signal: null });
      const [count, [refusal]] = [all(reply, "jobId").length, all(reply, "refusal")];
      toast(
        [count && `${done} ${counted(count, "job")}.`, refusal && sentence(text(refusal, "reason"))]
          .filter(Boolean)
          .join(" "),
      );
      return count > 0;
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      toast(sentence(error.message));
      return false;
    }
  }
}

export const ACTIONS = [
  { label: "Hold", operation: "holdJobs", done: "Held", suits: (job) => ![HELD, REMOVED].includes(job.JobStatus) },
  { label: "Release", operation: "releaseJobs", done: "Released", suits: (job) => job.JobStatus === HELD },
  { label: "Remove", operation: "removeJobs", done: "Removed", suits: (job) => job.JobStatus !== REMOVED },
];

export const idOf = (job) => `${job.ClusterId}.${job.ProcId}`;
export const isRunning = (job) => [RUNNING, TRANSFERRING, SUSPENDED].includes(job.JobStatus);
const expressionIn = (value) => (typeof value === "string" ? /^\/Expr\((.*)\)\/$/s.exec(value)?.[1] : undefined);

/** An ad's or a list's names, each with its value as a ClassAd has it. */
export const literals = (holder) =>
  Object.entries(holder).map(([key, value]) => [key, spellings.get(holder)?.get(key) ?? literal(value)]);

function literal(value) {
  if (value === null) return "undefined";
  if (typeof value !== "object") return expressionIn(value) ?? JSON.stringify(value);
  const items = literals(value).map(([key, item]) => (Array.isArray(value) ? item : `${key} = ${item}`));
  return Array.isArray(value) ? `{${items.join(", ")}}` : `[${items.join("; ")}]`;
}

/** A value as words, whatever type a user gave it. */
export const words = (value) =>
  value == null ? "" : typeof value === "string" ? (expressionIn(value) ?? value) : literal(value);

export const commandOf = (job) => `${words(job.Cmd).split("/").pop()} ${words(job.Arguments ?? job.Args)}`.trim();

export function runTime(job) {
  const current = isRunning(job) && job.JobCurrentStartDate ? Date.now() / 1000 - job.JobCurrentStartDate : 0;
  return (Number(job.RemoteWallClockTime) || 0) + current;
}

export function stateBadge(job) {
  if (job.JobStatus === COMPLETED && job.ExitBySignal === true) return badge(`Signal ${words(job.ExitSignal)}`, "bad");
  if (job.JobStatus === COMPLETED)
    return job.ExitCode ? badge(`Exit ${words(job.ExitCode)}`, "bad") : badge("Succeeded", "good");
  if (job.JobStatus === SUSPENDED) return badge("Suspended", "warn");
  if (job.JobStatus === HELD) return badge("Held", "warn");
  return isRunning(job) ? badge("Running", "busy") : badge(job.JobStatus === REMOVED ? "Removed" : "Idle");
}
