import { pager } from "../core/widgets.js";

/** The reader's place in a query that pages by cursors, which lead only forwards. */
export class Pages {
  #trail = [];

  constructor(size, show) {
    Object.assign(this, { size, show });
  }

  get cursor() {
    return this.#trail.at(-1);
  }

  rewind() {
    this.#trail = [];
  }

  pager({ ads, next }, total) {
    const depth = this.#trail.length;
    const go = (trail) => () => ((this.#trail = trail), this.show());
    return pager(
      depth * this.size,
      ads.length,
      total,
      depth > 0 && go(this.#trail.slice(0, -1)),
      next && go([...this.#trail, next]),
    );
  }
}
