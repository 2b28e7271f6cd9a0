// The address holds all of a view's state, as #/view?name=value, so that Back and Reload work.

import { queryString } from "./api.js";

export const link = (view, parameters) => `#/${view}${queryString(parameters)}`;

export function current() {
  const [view, query] = location.hash.slice(2).split("?");
  return { view, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

export const refresh = () => dispatchEvent(new Event("hashchange"));

export function go(view, parameters) {
  if (location.hash === link(view, parameters)) refresh();
  else location.hash = link(view, parameters);
}
