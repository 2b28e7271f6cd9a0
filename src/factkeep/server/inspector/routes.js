// The address holds all of a view's state, as #/view?name=value, so that Back and Reload work.

import { queryString } from "./api.js";

export const HOME = "home";

export const link = (view, parameters) => `#/${view}${queryString(parameters)}`;

export function current() {
  const [view, query] = location.hash.slice(2).split(/\?(.*)/s);
  return { view: view || HOME, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

/** Where the reader was at each address: the `scroll`, the `focus`, and how many `rows` each list showed. */
export const places = new Map();

export function place() {
  if (!places.has(location.hash)) places.set(location.hash, { scroll: 0, rows: {} });
  return places.get(location.hash);
}

/** Draws the view again from fresh data, and keeps the reader's place. */
export const refresh = () => dispatchEvent(new Event("hashchange"));

export function go(view, parameters) {
  if (location.hash === link(view, parameters)) refresh();
  else location.hash = link(view, parameters);
}

const DETAILS = /#\/(memory|note)\?/;
let lastList;
addEventListener("hashchange", ({ oldURL }) => {
  if (oldURL?.includes("#/") && !DETAILS.test(oldURL)) lastList = new URL(oldURL).hash;
});

/** Leaves the page of something that is gone, for the list that led to it or else for the view that is given. */
export const goBack = (view, parameters) => location.replace(lastList ?? link(view, parameters));
