// The pool's pages, for the registry browser.

import { ROOT } from "../core/session.js";
import { tag } from "../core/xml.js";
import { CONDOR, Queue } from "./queue.js";

// Loaded on first use, so that the registry's own page does not wait for them.
const lazy = (file, name) => async (view, context) => {
  const module = await import(file);
  context.signal.throwIfAborted();
  await module[name](view, context);
};

export const sections = [
  ["Pool", "view/pool"],
  ["Jobs", "view/jobs"],
];

export const pages = [
  { path: /^view\/pool$/, section: "Pool", show: lazy("./pool.js", "showPool") },
  { path: /^view\/jobs$/, section: "Jobs", show: lazy("./jobs.js", "showJobs") },
  { path: /^view\/jobs\/(\d+\.\d+)$/, section: "Jobs", show: lazy("./job.js", "showJob") },
];

export function linksOf(service, portTypes) {
  const has = (name) => portTypes.includes(tag(CONDOR, name));
  if (has("Scheduler")) return [["See its jobs", new Queue(service).link()]];
  return !service.member && !service.name.includes("/") && ["PoolView", "Collector", "Accountant"].some(has)
    ? [["See the pool", `${ROOT}view/pool`]]
    : [];
}
