// Making and updating elements. A string always becomes text, never markup.

const SVG = "http://www.w3.org/2000/svg";
const handlers = new WeakMap();

/** `h("a.big", {href, onclick}, "text", [more])`. Attributes and children that are null or false are left out. */
export const h = (selector, ...rest) => build((tag) => document.createElement(tag), selector, rest);
export const svg = (selector, ...rest) => build((tag) => document.createElementNS(SVG, tag), selector, rest);

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  const listeners = {};
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) listeners[name.slice(2)] = value;
    else if (name === "class") element.classList.add(value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  listen(element, listeners);
  element.append(...nodes(rest));
  return element;
}

function listen(element, listeners) {
  handlers.set(element, listeners);
  for (const type of Object.keys(listeners)) element.addEventListener(type, dispatch);
}

function dispatch(event) {
  handlers.get(event.currentTarget)[event.type]?.(event);
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

export function fill(parent, ...children) {
  parent.replaceChildren(...nodes(children));
}

/** As `fill`, but what is there already is changed in place, so focus, selection and scrolling survive. */
export function patch(parent, ...children) {
  const wanted = nodes(children);
  const keyOf = (node) => node.dataset?.key;
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const old of [...parent.children].filter(keyOf)) {
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    const old = keyOf(node) ? keyed.get(keyOf(node)) : next && !keyOf(next) ? next : null;
    const kept = old?.nodeName === node.nodeName ? update(old, node) : node;
    keyed.delete(keyOf(node));
    if (kept === next) next = next.nextSibling;
    else parent.insertBefore(kept, next);
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

function update(old, node) {
  if (old instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    if (name === "open") continue; // The reader decides that.
    if (!node.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== node.getAttribute(name)) old.setAttribute(name, node.getAttribute(name));
  }
  if (old.type === "checkbox") old.checked = node.checked;
  listen(old, handlers.get(node));
  patch(old, [...node.childNodes]);
  return old;
}
