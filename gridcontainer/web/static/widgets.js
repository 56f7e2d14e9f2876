// The parts that pages are made of.

import { fill, h } from "./dom.js";
import { number, sentence } from "./format.js";

const TYPING_MS = 250;
const TOAST_MS = 6000;

/** `tone` is good, busy, warn, bad or plain. */
export const badge = (words, tone = "plain") => h("span.badge", { class: tone }, words);
export const muted = (...content) => h("span.muted", ...content);
export const problem = (error) => h("p.problem", { role: "alert" }, sentence(error.message));

export function empty(title, advice, command) {
  return h("div.empty", h("strong", title), advice && h("p", advice), command && h("p", copyable(command)));
}

export function heading(title, { above, beside, about, actions } = {}) {
  return h(
    "header.heading",
    h("div", above && h("p.above", above), h("div.title", h("h1", title), beside), about && h("p.about", about)),
    actions && h("div.actions", actions),
  );
}

export const card = (title, content, tools) => h("section.card", title && h("header", h("h2", title), tools), content);

/** Pairs of a term and its value. One with no value is left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== false && value !== "");
  return h(
    "dl.facts",
    known.map(([term, value]) => h("div", { "data-key": term }, h("dt", term), h("dd", value))),
  );
}

/** A column is `[title, cell(row), class]`. A phone leaves out those of the class `wide`. */
export function table(columns, rows, keyOf) {
  const cells = (make) => columns.map(([title, cell, kind]) => make(title, cell, kind));
  const classed = (element, kind) => (kind && element.classList.add(...kind.split(" ")), element);
  return h(
    "div.scrolls",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          cells((title, _, kind) => classed(h("th", { scope: "col" }, title), kind)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            { "data-key": keyOf(row) },
            cells((_, cell, kind) => classed(h("td", [cell(row)]), kind)),
          ),
        ),
      ),
    ),
  );
}

/** `back` and `on` go to the neighbouring pages, if there are any. */
export function pager(start, count, total, back, on) {
  if (!back && !on) return null;
  const step = (words, go) =>
    h("button", { type: "button", "aria-disabled": go ? null : "true", onclick: go || null }, words);
  const range = count ? `${number(start + 1)} to ${number(start + count)}` : "No more";
  return h(
    "footer.pager",
    muted(range, total != null && ` of ${number(total)}`),
    step("Previous", back),
    step("Next", on),
  );
}

export function offsetPager(offset, count, total, size, go) {
  return pager(
    offset,
    count,
    total,
    offset > 0 && (() => go(Math.max(offset - size, 0))),
    offset + count < total && (() => go(offset + size)),
  );
}

/** Options are `[value, label]`. */
export function choice(label, options, chosen, onchoose) {
  const choose = (value) => (event) => {
    for (const one of event.currentTarget.parentNode.children)
      one.setAttribute("aria-pressed", one === event.currentTarget);
    onchoose(value);
  };
  return h(
    "div.choice",
    { role: "group", "aria-label": label },
    options.map(([value, words]) =>
      h("button", { type: "button", "aria-pressed": String(value === chosen), onclick: choose(value) }, words),
    ),
  );
}

export function select(label, options, chosen, onchoose) {
  const items = options.map(([value, words]) => h("option", { value, selected: value === chosen }, words));
  return h("select", { "aria-label": label, onchange: (event) => onchoose(event.target.value) }, items);
}

/** It reports as the reader types or, if `whole`, when they have finished. */
export function searchBox(label, value, onsearch, { whole = false, placeholder = label } = {}) {
  let timer;
  const report = (input, delay) => {
    clearTimeout(timer);
    timer = setTimeout(() => input.isConnected && onsearch(input.value.trim()), delay);
  };
  return h("input", {
    type: "search",
    class: whole ? "code" : null,
    "aria-label": label,
    placeholder,
    value,
    spellcheck: "false",
    autocapitalize: "off",
    oninput: ({ target }) => (!whole || !target.value) && report(target, TYPING_MS),
    onchange: ({ target }) => whole && report(target, 0),
  });
}

export function copyButton(words, label = "Copy") {
  const copy = () =>
    navigator.clipboard.writeText(words).then(
      () => toast("Copied."),
      () => toast("The browser did not allow copying."),
    );
  return navigator.clipboard && h("button.quiet", { type: "button", "aria-label": label, onclick: copy }, "Copy");
}

export const copyable = (words, label) => h("span.copyable", h("code", words), copyButton(words, label));
export const listing = (words, label) =>
  h("div.listing", h("pre", { tabindex: 0, "aria-label": label }, words), copyButton(words, `Copy ${label}`));

let toastTimer;
export function toast(words) {
  fill(document.getElementById("toast"), words);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(document.getElementById("toast")), TOAST_MS);
}

export function confirmed(question, consequence, verb) {
  return new Promise((resolve) => {
    const answer = (value) => () => dialog.close(value);
    const dialog = h(
      "dialog",
      { "aria-label": question, onclose: () => resolve((dialog.remove(), dialog.returnValue === "yes")) },
      h("h2", question),
      h("p", consequence),
      h(
        "div.actions",
        h("button", { type: "button", onclick: answer("no") }, "Cancel"),
        h("button.danger", { type: "button", onclick: answer("yes") }, verb),
      ),
    );
    document.body.append(dialog);
    dialog.showModal();
  });
}

/** Keeps a page's filters in its address, so that it can be reloaded and shared. */
export function remember(query, changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  history.replaceState(null, "", location.pathname + (query.size ? `?${query}` : ""));
}
