// Keeping part of a page up to date.

import { fill, patch } from "./dom.js";
import { may } from "./session.js";
import { Fault, inView } from "./soap.js";
import { problem } from "./widgets.js";
import { CORE, WSA, WSNT, WSRF_RL, all, below, element, escape, localOf, namespaceOf, text } from "./xml.js";

export const RETRY_MS = 2000;
const LEAST_PAUSE_MS = 300;
const PAUSE_PER_WORK = 4; // A page takes at most a fifth of a busy container's time.
const QUIET_SECONDS = 15;
const LEASE_SECONDS = 120;

export function sleep(milliseconds, signal) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = () => reject(signal.reason);
    signal.addEventListener("abort", abort, { once: true });
    setTimeout(() => resolve(signal.removeEventListener("abort", abort)), milliseconds);
  });
}

/** It lasts at least until the tab is in view. */
export const rest = (milliseconds, signal) => sleep(milliseconds, signal).then(() => inView(signal));

/**
 * Shows what `load` gives in `region`, and again each time that `wait` returns. With no `wait` it is shown once.
 * An outage is ridden out, and any other fault ends it.
 */
export async function follow(region, signal, load, wait) {
  region.setAttribute("aria-busy", "true");
  for (let isShown = false; ;) {
    try {
      const began = performance.now();
      const content = await load();
      signal.throwIfAborted();
      if (content !== undefined) patch(region, content);
      region.removeAttribute("aria-busy");
      isShown = true;
      fill(document.getElementById("outage"));
      if (!wait) return;
      await sleep(Math.max(LEAST_PAUSE_MS, PAUSE_PER_WORK * (performance.now() - began)), signal);
      await wait();
      await inView(signal);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Fault)) throw error;
      region.removeAttribute("aria-busy");
      if (!error.isPassing || !isShown) patch(region, problem(error));
      if (!error.isPassing) return;
      if (isShown) fill(document.getElementById("outage"), `Out of date: ${error.message}. Trying again.`);
      await rest(RETRY_MS, signal).catch(() => {});
    }
  }
}

/** For a part that is shown anew whenever the reader changes a filter: each signal ends the one before. */
export function successive(signal) {
  let current;
  return () => {
    current?.abort();
    current = new AbortController();
    return AbortSignal.any([signal, current.signal]);
  };
}

/** Waiting for a service's events on some topics. Those who may not subscribe look again now and then. */
export class Watch {
  #subscription;
  #after;
  #renewed;

  constructor(service, topics) {
    Object.assign(this, { service, topics, isRefused: !may("write") || !topics.length });
    service.signal.addEventListener("abort", this.#end);
    addEventListener("pagehide", this.#end, { signal: service.signal });
  }

  #end = () =>
    this.#subscription?.exchange(element(WSRF_RL, "Destroy"), { signal: null, keepalive: true }).catch(() => {});

  get name() {
    return this.#subscription?.name;
  }

  wait = async () => {
    if (this.isRefused) return sleep(QUIET_SECONDS * 1000, this.service.signal);
    await inView(this.service.signal);
    try {
      await (this.#subscription ? this.#pull() : this.#subscribe());
    } catch (error) {
      if (!(error instanceof Fault) || error.isPassing) throw error;
      // One that has worked ran out while the tab was hidden. Another that never did would fail as well.
      this.isRefused = !this.#subscription || Date.now() - this.#renewed < RETRY_MS;
      this.#end();
      this.#subscription = undefined;
    }
  };

  async #subscribe() {
    const prefixes = this.topics.map((name, index) => ` xmlns:t${index}="${escape(namespaceOf(name))}"`);
    const topics = this.topics.map((name, index) => `t${index}:${escape(localOf(name))}`);
    const reply = await this.service.send(
      `<Subscribe xmlns="${WSNT}">
         <ConsumerReference><Address xmlns="${WSA}">${WSA}/anonymous</Address></ConsumerReference>
         <Filter><TopicExpression Dialect="http://docs.oasis-open.org/wsn/t-1/TopicExpression/Full"${prefixes.join("")}
           >${topics.join("|")}</TopicExpression></Filter>
         <InitialTerminationTime>PT${LEASE_SECONDS}S</InitialTerminationTime>
       </Subscribe>`,
      { signal: null }, // If the reader leaves meanwhile, its name is needed to end it.
    );
    this.#subscription = this.service.beside(below(reply, "Address")[0].textContent.split("/services/").pop());
    this.#after = undefined;
    this.#renewed = Date.now();
    if (this.service.signal.aborted) this.#end();
  }

  async #pull() {
    if (Date.now() - this.#renewed > (LEASE_SECONDS * 1000) / 2) {
      await this.#subscription.call(WSRF_RL, "SetTerminationTime", {
        RequestedLifetimeDuration: `PT${LEASE_SECONDS}S`,
      });
      this.#renewed = Date.now();
    }
    const reply = await this.#subscription.call(CORE, "pullEvents", {
      after: this.#after,
      wait: QUIET_SECONDS,
      limit: 1,
    });
    // The page reads the present state next, so it passes over all the other events up to now.
    const latest = all(reply, "NotificationMessage").length
      ? await this.service.beside("Registry").call(CORE, "listSubscriptions", { producer: this.name })
      : reply;
    this.#after = text(latest, "sequence");
  }
}
