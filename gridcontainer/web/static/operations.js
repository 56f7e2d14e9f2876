// A service's operations, each with a request to edit and send.

import { fill, h, patch } from "./dom.js";
import { number } from "./format.js";
import { sampleRequest } from "./sample.js";
import { curlCall, zeepCall } from "./snippets.js";
import { Fault, Service, faultIn } from "./soap.js";
import { badge, card, choice, empty, listing, muted, problem, remember, searchBox } from "./widgets.js";
import { below, parse, pretty } from "./xml.js";

const LONGEST_REPLY = 200_000;
const MOST_LINKS = 5;

export function showOperations(region, service, description, handle, query) {
  const rows = description.operations.map((operation) => {
    const body = h("div.operation");
    const open = () => body.hasChildNodes() || fill(body, workbench(service, description, operation, handle));
    const element = h(
      "details.row",
      { ontoggle: open, open: operation.name === query.get("operation") },
      h("summary", h("code.name", operation.name), h("span.muted.clipped", operation.about)),
      body,
    );
    return { ...operation, element };
  });
  const cards = h("div");
  const narrow = (words) => {
    const shown = rows.filter((one) => `${one.name} ${one.about}`.toLowerCase().includes(words.toLowerCase()));
    const group = (title, isStandard) => {
      const own = shown.filter((one) => one.isStandard === isStandard).map((one) => one.element);
      return own.length > 0 && card(title, own, muted(own.length));
    };
    remember(query, { q: words });
    fill(
      cards,
      group("Its own", false),
      group("OGSI, WSRF and WS-Notification", true),
      !shown.length && card(null, empty("No operation matches.")),
    );
  };
  fill(region, h("div.tools", searchBox("Filter the operations", query.get("q"), narrow)), cards);
  narrow(query.get("q") ?? "");
}

function workbench(service, description, operation, handle) {
  const source = sampleRequest(description, operation.input, handle);
  const [answer, snippet] = [h("div", { "aria-live": "polite" }), h("div")];
  let client = "curl";

  function showSnippet() {
    try {
      const request = parse(editor.value);
      const layout = description.element(operation.input).layout();
      const call =
        client === "curl" ? curlCall(service.url, request) : zeepCall(service.url, operation.name, layout, request);
      patch(snippet, listing(call, `the call for ${client}`));
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      patch(snippet, problem({ message: `The request is not well formed: ${error.message}` }));
    }
  }

  async function send(event) {
    event.preventDefault();
    if (answer.hasAttribute("aria-busy")) return;
    answer.setAttribute("aria-busy", "true");
    const began = performance.now();
    try {
      fill(answer, outcome(await service.exchange(editor.value), performance.now() - began));
    } catch (error) {
      if (error instanceof Fault) fill(answer, problem(error));
      else if (!service.signal.aborted) throw error;
    }
    answer.removeAttribute("aria-busy");
  }

  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && send(event);
  const rows = Math.min(source.split("\n").length + 1, 24);
  const editor = h(
    "textarea",
    {
      "aria-label": `Request for ${operation.name}`,
      rows,
      wrap: "off",
      spellcheck: "false",
      oninput: showSnippet,
      onkeydown,
    },
    source,
  );
  showSnippet();
  return [
    operation.about && h("p", operation.about),
    h(
      "form",
      { onsubmit: send },
      editor,
      h("div.actions", h("button.primary", "Send"), muted("Take an optional element out of its comment to use it.")),
    ),
    answer,
    h(
      "div.actions",
      h("h3", "The same call with"),
      choice(
        "Client",
        [
          ["curl", "curl"],
          ["zeep", "zeep"],
        ],
        client,
        (one) => ((client = one), showSnippet()),
      ),
    ),
    snippet,
    operation.faults.length > 0 && h("p.muted.small", `Faults: ${operation.faults.join(", ")}`),
  ];
}

function outcome(reply, milliseconds) {
  const time = muted(`${number(milliseconds)} ms`);
  if (!reply) return h("div.actions", badge("Accepted", "good"), time);
  const [isFault, source] = [reply.localName === "Fault", pretty(reply)];
  const named = [...new Set(below(reply, "handle").map((one) => one.textContent))]
    .map((one) => Service.at(one))
    .filter(Boolean);
  const links = isFault ? [] : named.slice(0, MOST_LINKS).map((one) => h("a", { href: one.url }, one.name));
  return [
    h("div.actions", isFault ? badge("Fault", "bad") : badge("Reply", "good"), time, links),
    isFault && problem(faultIn(reply)),
    listing(
      source.length > LONGEST_REPLY
        ? `${source.slice(0, LONGEST_REPLY)}\n… and ${number(source.length - LONGEST_REPLY)} more characters`
        : source,
      "the reply",
    ),
  ];
}
