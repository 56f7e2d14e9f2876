// Signs in, gathers the pages, and shows the one for the address.
//
// A plug-in's `pages.js` exports `pages`, each `{path: RegExp, section, show(view, {parts, query, signal})}`;
// `sections`, each `[label, path]`; and `linksOf(service, portTypes)`, which gives `[label, URL]` for its pages.

import { fill, h } from "./dom.js";
import { RETRY_MS, rest } from "./live.js";
import { showRegistry } from "./registry.js";
import { showService } from "./service.js";
import { ROOT, hasToken, identify, session, signOut, useCode } from "./session.js";
import { showSignIn } from "./sign-in.js";
import { Fault } from "./soap.js";
import { empty, heading, problem } from "./widgets.js";

const THEME_KEY = "gridcontainer theme";
const view = document.getElementById("main");
const plugins = [];
const own = {
  sections: [["Services", ""]],
  pages: [
    { path: /^$/, section: "Services", show: showRegistry },
    {
      path: /^(?:pool\/([^/]+)\/)?services\/([^/]+(?:\/[^/]+)?)$/,
      section: "Services",
      show: (view, context) => showService(view, context, plugins),
    },
  ],
};
let leaving;

function leave() {
  leaving?.abort();
  leaving = new AbortController();
  fill(document.getElementById("outage"));
  document.querySelector("dialog")?.close();
  view.removeAttribute("aria-busy");
  return leaving.signal;
}

const pathOf = (url) => url.pathname.slice(new URL(ROOT).pathname.length);
const pageAt = (url) => [own, ...plugins].flatMap((one) => one.pages).find((page) => page.path.test(pathOf(url)));

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

async function show() {
  const [signal, page] = [leave(), pageAt(location)];
  const sections = [own, ...plugins].flatMap((one) => one.sections);
  fill(
    document.getElementById("navigation"),
    sections.map(([label, path]) =>
      h("a", { href: ROOT + path, "aria-current": label === page?.section && "page" }, label),
    ),
  );
  fill(view);
  document.title = "gridcontainer";
  if (!page)
    return fill(
      view,
      heading("Not found"),
      empty("There is no page at this address.", h("a", { href: ROOT }, "See the services")),
    );
  try {
    const parts = page.path
      .exec(pathOf(location))
      .slice(1)
      .map((part) => part && decoded(part));
    const name = (title) => (document.title = `${title} · gridcontainer`);
    await page.show(view, { parts, query: new URLSearchParams(location.search), signal, name });
  } catch (error) {
    if (signal.aborted) return;
    fill(view, heading("This page cannot be shown"), problem(error));
    if (!(error instanceof Fault)) throw error;
    if (error.isPassing) rest(RETRY_MS, signal).then(show, () => {});
  }
}

function showAccount(isSignedIn) {
  const isDark = () => getComputedStyle(document.documentElement).getPropertyValue("--scheme").trim() === "dark";
  const switchTheme = () =>
    localStorage.setItem(THEME_KEY, (document.documentElement.dataset.theme = isDark() ? "light" : "dark"));
  const end = async () => (leave(), await signOut(), askToSignIn("You are signed out."));
  fill(
    document.getElementById("account"),
    isSignedIn && h("span.muted.wide", { title: `Levels: ${session.levels.join(", ")}` }, session.user),
    h("button.quiet.theme", {
      type: "button",
      "aria-label": "Switch between light and dark",
      title: "Light or dark",
      onclick: switchTheme,
    }),
    isSignedIn && hasToken() && h("button.quiet", { type: "button", onclick: end }, "Sign out"),
  );
}

function askToSignIn(why) {
  leave();
  session.user = undefined;
  fill(document.getElementById("navigation"));
  showAccount(false);
  showSignIn(view, why, enter);
}

async function enter() {
  const code = new URLSearchParams(location.hash.slice(1)).get("login");
  let why = hasToken() ? "Your session has ended." : "";
  if (code) {
    history.replaceState(null, "", location.pathname + location.search);
    await useCode(code).catch((error) => (why = error.message));
  }
  try {
    await identify();
  } catch (error) {
    return askToSignIn(error.status === 401 ? why : error.status ? error.message : "The container does not answer.");
  }
  const modules = session.plugins.map((name) => import(`${ROOT}static/${encodeURIComponent(name)}/pages.js`));
  plugins.splice(0, Infinity, ...(await Promise.all(modules)));
  showAccount(true);
  await show();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (link?.matches(".skip")) return (event.preventDefault(), view.focus()); // It is no step in the history.
  if (!link || !session.user || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)
    return;
  const url = new URL(link.getAttribute("href"), location.href);
  if (link.hasAttribute("target") || url.hash || !url.href.startsWith(ROOT) || !pageAt(url)) return;
  event.preventDefault();
  history.pushState(null, "", url);
  view.focus({ preventScroll: true });
  scrollTo(0, 0);
  show();
});
document.addEventListener("keydown", (event) => {
  const search = view.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.closest("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});
addEventListener("popstate", () => (location.hash.startsWith("#login=") ? enter() : session.user && show()));
session.addEventListener("replaced", enter);
// A refusal may be a member's, or for one message. Only the container itself can say that the session is over.
session.addEventListener("refused", () =>
  identify().catch((error) => error.status === 401 && session.user && askToSignIn("Your session has ended.")),
);

document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
enter();
