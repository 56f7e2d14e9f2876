// A chart over time, which the pointer and the arrow keys can read.

import { h, patch, svg } from "../core/dom.js";
import { moment, number } from "../core/format.js";

const HEIGHT = 170;
const [LEFT, RIGHT, TOP, BOTTOM] = [44, 14, 10, 24];
const TICK_SECONDS = [60, 120, 300, 600, 900, 1800, 3600, 10800, 21600, 43200, 86400, 259200, 604800];
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export class Chart {
  #data;
  #chosen = null; // The start of the point that the reader is on.

  /** Each series is `{label, tone, value(point), isFilled}`. */
  constructor(title, series, signal) {
    Object.assign(this, { title, series, legend: h("div.legend", { "aria-live": "off" }) });
    this.plot = h("div.plot", {
      tabindex: 0,
      role: "group",
      "aria-label": `${title} over time. The arrow keys move through it.`,
      onpointermove: (event) => this.#chooseAt(event.clientX - this.plot.getBoundingClientRect().left),
      onpointerleave: () => this.#choose(null),
      onfocus: () => this.legend.setAttribute("aria-live", "polite"),
      onblur: () => (this.legend.setAttribute("aria-live", "off"), this.#choose(null)),
      onkeydown: (event) => this.#step(event),
    });
    this.element = h("section.card.chart", h("h2", title), this.legend, this.plot);
    const sizes = new ResizeObserver(() => this.#draw());
    sizes.observe(this.plot);
    signal.addEventListener("abort", () => sizes.disconnect());
  }

  /** Times are in seconds. Each point lasts `step`. */
  show(data) {
    this.#data = data;
    this.#draw();
  }

  #x(time) {
    const { from, to } = this.#data;
    return LEFT + ((Math.min(Math.max(time, from), to) - from) / (to - from)) * (this.plot.clientWidth - LEFT - RIGHT);
  }

  #choose(point) {
    this.#chosen = point?.time ?? null;
    this.#draw();
  }

  #chooseAt(x) {
    const distance = (point) => Math.abs(this.#x(point.time + this.#data.step / 2) - x);
    if (this.#data?.points.length)
      this.#choose(this.#data.points.reduce((best, one) => (distance(one) < distance(best) ? one : best)));
  }

  #step(event) {
    const [move, points] = [{ ArrowLeft: -1, ArrowRight: 1 }[event.key], this.#data?.points ?? []];
    if (!move) return;
    event.preventDefault();
    const index = points.findIndex((point) => point.time === this.#chosen);
    this.#choose(points[index < 0 ? points.length - 1 : Math.min(Math.max(index + move, 0), points.length - 1)]);
  }

  #draw() {
    if (!this.#data || !this.plot.clientWidth) return;
    const { points, step, from, to } = this.#data;
    const width = this.plot.clientWidth;
    const top = roundedUp(Math.max(...points.flatMap((point) => this.series.map((one) => one.value(point))), 0));
    const y = (value) => TOP + (1 - value / top) * (HEIGHT - TOP - BOTTOM);
    const chosen = points.find((point) => point.time === this.#chosen);
    const middle = chosen && this.#x(chosen.time + step / 2);

    const shapes = this.series.flatMap(({ value, tone, isFilled }) =>
      runsOf(points, step).map((run) => {
        const steps = run
          .map((point) => `V${y(value(point)).toFixed(1)}H${this.#x(point.time + step).toFixed(1)}`)
          .join("");
        const start = this.#x(run[0].time).toFixed(1);
        return [
          isFilled && svg("path.area", { class: tone, d: `M${start},${y(0)}${steps}V${y(0)}Z` }),
          svg("path.line", { class: tone, d: `M${start},${y(value(run[0]))}${steps}` }),
        ];
      }),
    );
    patch(
      this.plot,
      svg(
        "svg",
        { width, height: HEIGHT, "aria-hidden": "true" },
        [0, top / 2, top].map((value) => [
          svg("line.rule", { x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value) }),
          svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, compact.format(value)),
        ]),
        ticks(from, to, (width - LEFT - RIGHT) / 70).map(([time, label]) =>
          svg("text", { x: this.#x(time), y: HEIGHT - 6, "text-anchor": "middle" }, label),
        ),
        shapes,
        chosen && svg("line.cursor", { x1: middle, x2: middle, y1: TOP, y2: y(0) }),
      ),
    );
    patch(
      this.legend,
      this.series.map(({ label, tone, value }) =>
        h("span.key", { class: tone }, label, chosen && h("strong", number(value(chosen), 1))),
      ),
      chosen && h("span.muted", moment(chosen.time * 1000)),
    );
  }
}

/** A time when the container was down is a gap between two runs. */
function runsOf(points, step) {
  const runs = [];
  points.forEach((point, index) =>
    point.time - points[index - 1]?.time === step ? runs.at(-1).push(point) : runs.push([point]),
  );
  return runs;
}

/** To a number whose half is round too. */
function roundedUp(value) {
  if (value <= 2) return 2;
  const unit = 10 ** Math.floor(Math.log10(value));
  return (
    unit * [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].find((multiple) => multiple * unit >= value && (multiple * unit) % 2 === 0)
  );
}

function ticks(from, to, most) {
  const step = TICK_SECONDS.find((seconds) => (to - from) / seconds <= most) ?? TICK_SECONDS.at(-1);
  const offset = new Date().getTimezoneOffset() * 60;
  const style = step < 86400 ? { hour: "2-digit", minute: "2-digit" } : { day: "numeric", month: "short" };
  const found = [];
  for (let time = Math.ceil((from - offset) / step) * step + offset; time < to - (to - from) / 50; time += step) {
    found.push([time, new Date(time * 1000).toLocaleString("en-GB", style)]);
  }
  return found;
}
