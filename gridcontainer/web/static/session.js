// Who is signed in. The token is in local storage and not in a cookie, which any port of this host would get.

export const ROOT = new URL("../../", import.meta.url).href;
const KEY = `gridcontainer session ${ROOT}`;

/** `user`, `levels`, `containerId` and `plugins`, once someone is signed in. */
export const session = new EventTarget();

export const may = (level) => session.levels.includes(level);
export const hasToken = () => localStorage.getItem(KEY) !== null;

// All tabs send the same token, so each must follow when another signs in or out.
addEventListener("storage", ({ key }) => key === KEY && session.dispatchEvent(new Event("replaced")));

/** With no token, the browser may have a certificate or a password to present. */
export function request(path, options = {}, token = localStorage.getItem(KEY)) {
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  return fetch(ROOT + path, { ...options, headers, credentials: token ? "omit" : "same-origin" });
}

async function json(response) {
  if (response.ok) return response.json();
  throw Object.assign(new Error((await response.text()).trim()), { status: response.status });
}

export async function useCode(code) {
  localStorage.setItem(KEY, (await json(await request("session", { method: "POST", body: code }))).token);
}

/** It is exchanged for a session, and not kept. */
export async function useToken(token) {
  await useCode((await json(await request("session/code", { method: "POST" }, token))).code);
}

export async function identify() {
  const token = localStorage.getItem(KEY);
  const response = await request("session", {}, token);
  if (token !== localStorage.getItem(KEY)) return identify();
  if (response.status === 401) localStorage.removeItem(KEY);
  Object.assign(session, await json(response));
}

export async function signOut() {
  await request("session", { method: "DELETE" }).catch(() => {});
  localStorage.removeItem(KEY);
}
