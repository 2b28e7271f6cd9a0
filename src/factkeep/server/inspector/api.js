// Calls to the HTTP API. The key lives as long as the tab, and travels only in a header.

export const setKey = (key) => sessionStorage.setItem("key", key);

/** A query string without the parameters that have no value. A list repeats its parameter. */
export function queryString(parameters = {}) {
  const given = Object.entries(parameters)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** A template tag that keeps each value within its own segment of the path. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export async function request(method, route, query, body) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${sessionStorage.getItem("key")}` };
  const response = await fetch(`api/${route}${queryString(query)}`, {
    method,
    headers,
    body: JSON.stringify(body),
  }).catch(() => Promise.reject(new Error("The server did not answer. Is factkeep serve still running?")));
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(detail), { status: response.status });
}

export async function send(...call) {
  const response = await request(...call);
  return response.status === 204 ? null : response.json();
}

export const get = (route, query) => send("GET", route, query);

/** `get`, with null for what does not exist. */
export const find = (route, query) => get(route, query).catch((e) => (e.status === 404 ? null : Promise.reject(e)));
