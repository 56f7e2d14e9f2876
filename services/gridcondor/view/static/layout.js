// Placing a DAG's nodes in rows, so that arcs point down and few of them cross.

const SWEEPS = 4;
const MOST_SEGMENTS = 30_000;
const MOST_ARCS_IN_A_LINK = 12; // Past this, they meet in a junction.

/**
 * `links` are `{parents, children}`. Gives `rows` of vertices `{name, row, column}`, and `paths` through them.
 * A vertex with no name is a junction, or a bend in an arc that spans rows. Null if it is too tangled.
 */
export function layOut(names, links) {
  const vertices = [];
  const vertex = (name, row = 0) =>
    vertices[vertices.push({ name, row, above: [], below: [], children: [], waiting: 0 }) - 1];
  const byName = new Map(names.map((name) => [name, vertex(name)]));
  const join = (parent, child) => parent.children.includes(child) || (parent.children.push(child), child.waiting++);
  for (const link of links) {
    const [parents, children] = [link.parents, link.children].map((ends) =>
      ends.map((name) => byName.get(name)).filter(Boolean),
    );
    if (parents.length > 1 && children.length > 1 && parents.length * children.length > MOST_ARCS_IN_A_LINK) {
      const junction = vertex();
      parents.forEach((parent) => join(parent, junction));
      children.forEach((child) => join(junction, child));
    } else parents.forEach((parent) => children.forEach((child) => join(parent, child)));
  }

  const order = vertices.filter((one) => !one.waiting);
  for (const parent of order) {
    for (const child of parent.children) {
      child.row = Math.max(child.row, parent.row + 1);
      if (!--child.waiting) order.push(child);
    }
  }

  const spans = order.flatMap((parent) => parent.children.map((child) => child.row - parent.row));
  if (spans.reduce((sum, span) => sum + span, 0) > MOST_SEGMENTS) return null;

  // The arcs from one parent share their bends.
  const paths = order.flatMap((parent) => {
    const trunk = [parent];
    return parent.children.map((child) => {
      while (trunk.at(-1).row < child.row - 1) trunk.push(chain(trunk.at(-1), vertex(undefined, trunk.at(-1).row + 1)));
      const path = trunk.slice(0, child.row - parent.row);
      return [...path, chain(path.at(-1), child)];
    });
  });

  const rows = [];
  for (const one of vertices) (rows[one.row] ??= []).push(one);
  const number = (row) => row.forEach((one, index) => (one.column = (index + 0.5) / row.length));
  rows.forEach(number);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const side = sweep % 2 ? "above" : "below";
    for (const row of side === "above" ? rows : rows.toReversed()) {
      const centres = new Map(
        row.map((one) => [
          one,
          one[side].length ? one[side].reduce((sum, other) => sum + other.column, 0) / one[side].length : one.column,
        ]),
      );
      number(row.sort((a, b) => centres.get(a) - centres.get(b)));
    }
  }
  return { rows, paths };
}

function chain(upper, lower) {
  upper.below.push(lower);
  lower.above.push(upper);
  return lower;
}
