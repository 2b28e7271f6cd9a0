// Calls to the HTTP API. The key lives as long as the tab, and travels only in a header.

export function setKey(key) {
  sessionStorage.setItem("key", key);
  actFor(null);
}
/** Names the user whose memory a service key has open, or with null nobody. */
export const actFor = (id) => (id === null ? sessionStorage.removeItem("user") : sessionStorage.setItem("user", id));
export const hasKey = () => sessionStorage.getItem("key") !== null;
export const signOut = () => sessionStorage.clear();

// The API's own messages are for programmers: they name calls, parameters and ids.
const FAILURES = {
  401: "The server does not accept this key.",
  403: "You are not allowed to do that. Your access or your privacy setting may have changed.",
  404: "This is not here. It may have been forgotten or deleted, or it is no longer shared with you.",
  409: "This was changed elsewhere a moment ago, so nothing was done. Look at it again first.",
  413: "That is too long to save. Shorten it, or split it into parts.",
  429: "The server is busy, or a limit has been reached. Try again later.",
  502: "The model did not answer. Your messages are saved, and will be tried again.",
  503: "The server cannot reach its storage just now. Try again in a moment.",
};

/** Only the API can say what is wrong with an input. It gives the cause first, and then a programmer's cure. */
function explained(status, detail) {
  if (status !== 422) return FAILURES[status] ?? "Something went wrong on the server. Try again in a moment.";
  const [cause] = detail.split(/(?<=\.) (?=[A-Z])/);
  const forProgrammers = /[`_=]|\(\)|^\w+\.\w/.test(cause.replace(/'.*'/, ""));
  return forProgrammers ? "That cannot be used as it is. Check what you entered." : cause;
}

/** A query string without the parameters that have no value. A list repeats its parameter. */
export function queryString(parameters = {}) {
  const given = Object.entries(parameters)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** A template tag that keeps each value within its own segment of the path. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** A failure has a `message` for the reader, the HTTP `status`, and the API's own `detail`. */
export async function request(method, route, query, body) {
  // A header cannot hold every character that a mangled link can.
  const key = (sessionStorage.getItem("key") ?? "").replace(/[^!-~]/g, "?");
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${key}` };
  const user = sessionStorage.getItem("user");
  if (user !== null && !route.startsWith("operator/")) headers["Factkeep-User"] = encodeURIComponent(user);
  const response = await fetch(`api/${route}${queryString(query)}`, {
    method,
    headers,
    body: JSON.stringify(body),
  }).catch(() => Promise.reject(new Error("The server did not answer. Check that it is running, and try again.")));
  if (response.ok) return response;
  const { status } = response;
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(explained(status, detail)), { status, detail });
}

export async function send(...call) {
  const response = await request(...call);
  return response.status === 204 ? null : response.json();
}

export const get = (route, query) => send("GET", route, query);

/** `get`, with null for what does not exist. */
export const find = (route, query) => get(route, query).catch((e) => (e.status === 404 ? null : Promise.reject(e)));
