// A DAG, drawn as a graph and coloured by its nodes' states.

import { fill, h, patch, svg } from "../core/dom.js";
import { number } from "../core/format.js";
import { follow } from "../core/live.js";
import { badge, card, empty, muted, table } from "../core/widgets.js";
import { all, first, record, text } from "../core/xml.js";
import { layOut } from "./layout.js";
import { CONDOR } from "./queue.js";

const MOST_DRAWN = 1000;
const MOST_LABELLED_IN_A_ROW = 12;
const MOST_LISTED = 20;
const LONGEST_LABEL = 18;
const LEAST_SCALE = 0.65;
const MARGIN = 20;
const WAIT_SECONDS = 30;
const STATES = {
  Done: ["done", "good", "✓"],
  Submitted: ["submitted", "busy", "▸"],
  Pre: ["in a PRE script", "busy", "▸"],
  Post: ["in a POST script", "busy", "▸"],
  Ready: ["ready", "plain", "○"],
  NotReady: ["waiting", "plain", "○"],
  Failed: ["failed", "bad", "✕"],
  Futile: ["cut off by a failure", "warn", "–"],
};

export function showDag(region, dagman, queue) {
  const [content, legend] = [h("div"), h("div.named")];
  const nodes = new Map();
  let [reply, version, picture, arranged] = [null, 0, null, 0];
  const total = () => Number(text(first(first(reply, "status"), "counts"), "total"));
  const hasEnded = () => !["Running", "Held"].includes(text(first(reply, "status"), "state"));

  async function ask(wait) {
    do {
      reply = await dagman.call(CONDOR, "queryNodes", { after: version, wait, limit: 5000 });
      all(reply, "node")
        .map(record)
        .forEach((node) => nodes.set(node.name, node));
      version = text(reply, "version");
      wait = null;
    } while (all(reply, "node").length === 5000);
  }

  async function load() {
    try {
      if (!reply) await ask();
      if (total() <= MOST_DRAWN && arranged !== nodes.size) picture = await arrange(dagman, [...nodes.keys()]);
    } catch (error) {
      if (error.kind === "notauthorized") return empty("Only its owner can see a DAG's nodes.");
      if (/^(nosuchservice|servicehasterminated)$/.test(error.kind))
        return empty("Its DAGMan is gone.", "Its log is the output below.");
      if (error.kind !== "limitexceeded") throw error;
    }
    arranged = nodes.size;
    const byState = Map.groupBy(nodes.values(), (node) => node.state);
    patch(
      legend,
      Object.entries(STATES).map(
        ([state, [label, tone]]) => byState.has(state) && badge(`${number(byState.get(state).length)} ${label}`, tone),
      ),
    );
    const listed = (picture ? ["Failed"] : ["Failed", "Submitted", "Pre", "Post"])
      .flatMap((state) => byState.get(state) ?? [])
      .slice(0, MOST_LISTED);
    const columns = [
      [
        "Node",
        (node) =>
          h(
            node.clusterId ? "a.name" : "span.name",
            { href: node.clusterId && queue.link(`${node.clusterId}.0`) },
            node.name,
          ),
      ],
      ["State", (node) => badge(...STATES[node.state]), "tight"],
      ["Detail", (node) => muted(node.detail)],
    ];
    return [
      picture
        ? graph(picture, nodes, queue, content.clientWidth - 2 * MARGIN)
        : h(
            "p.muted.padded",
            `This DAG is too large to draw. Up to ${MOST_LISTED} of its failed and active nodes are listed.`,
          ),
      listed.length > 0 && table(columns, listed, (node) => node.name),
    ];
  }

  // A wide graph has its roots in the middle.
  const centre = new MutationObserver(() => {
    const frame = content.querySelector(".graph");
    if (frame) frame.scrollLeft = (frame.scrollWidth - frame.clientWidth) / 2;
  });
  centre.observe(content, { childList: true });
  fill(region, card("Graph", content, legend));
  follow(content, dagman.signal, load, () => (!reply || hasEnded() ? new Promise(() => {}) : ask(WAIT_SECONDS)));
}

async function arrange(dagman, names) {
  const ends = (link, name) => all(link, name).map((one) => one.textContent);
  const links = all(await dagman.call(CONDOR, "queryLinks"), "link").map((link) => ({
    parents: ends(link, "parent"),
    children: ends(link, "child"),
  }));
  const layout = layOut(names.toSorted(new Intl.Collator("en", { numeric: true }).compare), links);
  if (!layout) return null;
  const { rows, paths } = layout;
  const isLabelled = rows.every((row) => row.filter((one) => one.name).length <= MOST_LABELLED_IN_A_ROW);
  const [height, gap, pitch] = isLabelled ? [30, 14, 72] : [14, 4, 56];
  for (const one of rows.flat()) {
    one.label = one.name?.length > LONGEST_LABEL ? `…${one.name.slice(1 - LONGEST_LABEL)}` : one.name;
    one.width = !one.name ? 2 : isLabelled ? 38 + 7.6 * one.label.length : height;
  }
  const widthOf = (row) => row.reduce((sum, one) => sum + one.width + gap, gap);
  const width = Math.max(...rows.map(widthOf), 0);
  for (const row of rows) {
    let x = (width - widthOf(row)) / 2 + gap;
    for (const one of row) {
      Object.assign(one, { x: x + one.width / 2, y: gap + height / 2 + one.row * pitch });
      x += one.width + gap;
    }
  }
  const curve = (path) =>
    path.map(({ x, y }, index) => {
      const [before, top] = [path[index - 1], y - height / 2];
      if (!before) return `M${x},${y + height / 2}`;
      const middle = (before.y + y) / 2;
      return `C${before.x},${middle} ${x},${middle} ${x},${top}${index < path.length - 1 || !path[index].name ? `v${height}` : ""}`;
    });
  const size = { width, height: 2 * gap + height + (rows.length - 1) * pitch };
  return {
    vertices: rows.flat().filter((one) => one.name),
    arcs: paths.flatMap(curve).join(""),
    size,
    height,
    isLabelled,
  };
}

function graph({ vertices, arcs, size, height, isLabelled }, nodes, queue, room) {
  const shape = ({ name, label, x, y, width }) => {
    const node = nodes.get(name);
    const [state, tone, mark] = STATES[node.state];
    const title = `${name}: ${state}${node.retry > 0 ? `, retry ${node.retry}` : ""}${node.detail ? `. ${node.detail}` : ""}`;
    return svg(
      node.clusterId ? "a.node" : "g.node",
      {
        class: tone,
        "data-key": name,
        "data-state": node.state,
        "aria-label": title,
        ...(node.clusterId ? { href: queue.link(`${node.clusterId}.0`) } : { role: "img" }),
      },
      svg("title", title),
      svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: isLabelled ? 7 : 4 }),
      isLabelled && svg("text", { x, y: y + 4.5 }, svg("tspan.mark", mark), ` ${label}`),
    );
  };
  // It shrinks to fit, but only so far.
  const width = Math.min(Math.max(room, size.width * LEAST_SCALE), size.width);
  const drawing = svg(
    "svg",
    {
      width,
      viewBox: `0 0 ${size.width} ${size.height}`,
      class: isLabelled ? null : "dense",
      role: "group",
      "aria-label": "The DAG's nodes",
    },
    svg("path.arcs", { d: arcs }),
    vertices.map(shape),
  );
  return h("div.graph", { tabindex: 0 }, drawing);
}
