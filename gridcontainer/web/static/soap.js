// Calling a service, as any client does.

import { ROOT, request, session } from "./session.js";
import { OGSI, below, element, first, parse, text } from "./xml.js";

const ENVELOPE = "http://schemas.xmlsoap.org/soap/envelope/";
const LONG_POLLS = 4; // All of a browser's tabs share six connections to a container.
const TURN_MS = 1000;
const BUSY_TRIES = 4;

export class Fault extends Error {
  /** `kind` is the fault's name in lower case, less "fault". */
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }

  get isPassing() {
    return this.kind.endsWith("unavailable");
  }
}

export const envelope = (body) =>
  `<soap:Envelope xmlns:soap="${ENVELOPE}"><soap:Body>\n${body}\n</soap:Body></soap:Envelope>`;

export class Service {
  /** `member` is the id of the pool's container that has it, if that is not this one. */
  constructor(name, member, signal) {
    Object.assign(this, { name, member: member === session.containerId ? undefined : member, signal });
    const encoded = name.split("/").map(encodeURIComponent).join("/");
    this.prefix = this.member ? `pool/${encodeURIComponent(this.member)}/` : "";
    this.path = `${this.prefix}services/${encoded}`;
    this.url = ROOT + this.path;
  }

  /** Null if it is no handle of ours. */
  static at(handle, signal) {
    const [, container, name] = /^gsh:\/\/(\w+)\/(\w[\w~.-]*(?:\/\w[\w~.-]*)?)$/i.exec(handle.trim()) ?? [];
    return name ? new Service(name, container, signal) : null;
  }

  beside(name) {
    return new Service(name, this.member, this.signal);
  }

  async get(path) {
    const response = await this.#fetch(path, { signal: this.signal });
    if (response.ok) return response.text();
    throw new Fault({ 404: "nosuchservice", 503: "unavailable" }[response.status] ?? "", await response.text());
  }

  /** The element in the answer's body, which may be a fault. A one-way operation has none. */
  async exchange(body, options = {}) {
    const headers = { "Content-Type": "text/xml; charset=utf-8" };
    const whole = { method: "POST", headers, body: envelope(body), signal: this.signal, ...options };
    const response = await this.#fetch(this.path, whole);
    if (response.status === 202) return null;
    if (!response.headers.get("Content-Type")?.includes("xml")) {
      throw new Fault(response.status > 500 ? "unavailable" : "", `the container answered ${response.status}`);
    }
    const source = await response.text();
    whole.signal?.throwIfAborted(); // Or it would be shown over a newer answer.
    return first(parse(source), "Body").firstElementChild;
  }

  async send(body, options) {
    const reply = await this.exchange(body, options);
    if (reply?.namespaceURI === ENVELOPE) throw faultIn(reply);
    return reply;
  }

  /** A long poll is dropped while the tab is hidden, and is a short one if too many others are waiting. */
  async call(namespace, name, fields = {}) {
    const body = element(namespace, name, fields);
    if (!fields.wait) return this.send(body);
    for (;;) {
      await inView(this.signal);
      const hidden = new AbortController();
      document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
      try {
        const signal = AbortSignal.any([this.signal, hidden.signal]);
        const reply = await ifRoom(() => this.send(body, { signal }));
        if (reply) return reply;
        await new Promise((resolve) => setTimeout(resolve, TURN_MS));
        return await this.send(element(namespace, name, { ...fields, wait: 0 }), { signal });
      } catch (error) {
        if (!hidden.signal.aborted || this.signal.aborted) throw error;
      } finally {
        hidden.abort();
      }
    }
  }

  /** The values of these service data elements. */
  async data(...names) {
    const query = element(OGSI, "queryByServiceDataNames", { name: names });
    const body = `<findServiceData xmlns="${OGSI}"><queryExpression>${query}</queryExpression></findServiceData>`;
    return [...below(await this.send(body), "serviceDataValues")[0].children];
  }

  async #fetch(path, options) {
    let response;
    try {
      response = await request(path, options);
      for (let tries = 1; response.headers.has("Safe-To-Retry") && tries <= BUSY_TRIES; tries++) {
        const seconds = Number(response.headers.get("Retry-After")) * (1 + Math.random() * tries);
        await new Promise((resume) => setTimeout(resume, 1000 * seconds));
        response = await request(path, options);
      }
      response = new Response(response.status === 202 ? null : await response.blob(), response);
    } catch (error) {
      throw options.signal?.aborted ? error : new Fault("unavailable", "the container does not answer");
    }
    if (response.status === 401) session.dispatchEvent(new Event("refused"));
    return response;
  }
}

export function faultIn(reply) {
  const detail = first(reply, "detail")?.firstElementChild;
  const type = [...(detail?.attributes ?? [])].find((one) => one.localName === "type")?.value;
  const name = text(detail, "ErrorCode") ?? type ?? detail?.localName ?? "";
  const kind = name
    .replace(/^.*[:}]/, "")
    .replace(/fault(type)?$/i, "")
    .toLowerCase();
  return Object.assign(new Fault(kind, text(reply, "faultstring")), { detail });
}

/** Without TLS, only a loopback address has locks. */
async function ifRoom(poll) {
  if (!navigator.locks) return poll();
  for (let place = 0; place < LONG_POLLS; place++) {
    const reply = await navigator.locks.request(`poll ${place}`, { ifAvailable: true }, (lock) => lock && poll());
    if (reply) return reply;
  }
  return null;
}

export async function inView(signal) {
  while (document.hidden) {
    signal.throwIfAborted();
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));
  }
}
