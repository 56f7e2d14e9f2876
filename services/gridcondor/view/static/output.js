// A job's standard output and error, as they grow.

import { fill, h } from "../core/dom.js";
import { sentence, size } from "../core/format.js";
import { follow, sleep, successive } from "../core/live.js";
import { Fault, Service } from "../core/soap.js";
import { card, choice, empty } from "../core/widgets.js";
import { record } from "../core/xml.js";
import { CONDOR, isRunning } from "./queue.js";

const WAIT_SECONDS = 20;
const PAUSE_MS = 700; // Not every source can wait for more.
const MOST_CHARACTERS = 200_000;
const MOST_BEHIND = 2 ** 21; // A job that writes faster than this is read from its end again.
const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;

export class Output {
  #stream = "stdout";
  #content = h("div");
  #phase;
  #job;

  constructor(queue, jobId) {
    Object.assign(this, { queue, jobId, next: successive(queue.scheduler.signal) });
    const choose = (stream) => ((this.#stream = stream), this.#show());
    this.element = card(
      "Output",
      this.#content,
      choice(
        "Stream",
        [
          ["stdout", "Standard output"],
          ["stderr", "Standard error"],
        ],
        this.#stream,
        choose,
      ),
    );
  }

  /** It begins again whenever the job starts or stops, since the output is then elsewhere. */
  follow(job) {
    const phase = `${isRunning(job) || job.JobStatus} ${job.NumJobStarts}`;
    this.#job = job;
    if (phase !== this.#phase) this.#show();
    this.#phase = phase;
  }

  #show() {
    const [signal, isLive] = [this.next(), isRunning(this.#job)];
    const view = new Service("PoolView", this.queue.view.member, signal);
    const pre = h("pre.output", { tabindex: 0, "aria-label": this.#stream, role: "log", "aria-live": "off" });
    const note = h("p.muted.small.padded", { hidden: true });
    let [decoder, offset, written, pending, hasMore] = [new TextDecoder(), null, "", null, false];

    const read = (wait) =>
      view
        .call(CONDOR, "readOutput", {
          jobId: this.jobId,
          scheduler: this.queue.scheduler.name,
          stream: this.#stream,
          offset,
          wait,
        })
        .then(record, (error) => {
          if (!(error instanceof Fault) || error.isPassing) throw error;
          return { refusal: error };
        });

    const take = (chunk) => {
      const bytes = Uint8Array.from(atob(chunk.data), (character) => character.charCodeAt(0));
      if (offset === null) [decoder, written] = [new TextDecoder(), ""];
      const grown = written + decoder.decode(bytes, { stream: true });
      if ((offset === null && chunk.offset > 0) || grown.length > MOST_CHARACTERS) note.hidden = false;
      written = grown.slice(-MOST_CHARACTERS);
      offset = Number(chunk.offset) + bytes.length;
      hasMore = chunk.size > offset;
      if (chunk.size - offset > MOST_BEHIND || chunk.size < offset) offset = null;
      fill(note, `This is the end of ${size(chunk.size)}.`);
      return bytes.length > 0;
    };

    const load = async () => {
      const chunk = pending ?? (await read());
      pending = null;
      const isNew = !chunk.refusal && take(chunk);
      if (!written) return fill(this.#content, nothing(chunk.refusal, isLive));
      if (!isNew) return;
      const isAtEnd = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 24;
      pre.textContent = written.replace(TERMINAL_CODES, "");
      if (!pre.isConnected) fill(this.#content, pre, note);
      if (isAtEnd) pre.scrollTop = pre.scrollHeight;
    };
    const wait = async () => {
      if (!hasMore) await sleep(PAUSE_MS, signal);
      pending = await read(WAIT_SECONDS);
      if (["notauthorized", "notsupported"].includes(pending.refusal?.kind)) await sleep(WAIT_SECONDS * 1000, signal);
    };
    follow(this.#content, signal, load, isLive ? wait : null);
  }
}

function nothing(refusal, isLive) {
  if (refusal?.kind === "notauthorized") return empty("Only its owner can read a job's output.");
  if (refusal && !(isLive && refusal.kind === "wrongstate"))
    return empty("There is no output to show.", sentence(refusal.message));
  return isLive
    ? empty("Nothing yet.", "What the job writes appears here as it runs.")
    : empty("The job wrote nothing to this stream.");
}
