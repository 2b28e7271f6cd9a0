// Shows the view that the address names. A view is an async function from parameters to elements.

import { get, setKey } from "./api.js";
import { heading } from "./controls.js";
import { h } from "./dom.js";
import { current, refresh } from "./routes.js";
import activity from "./views/activity.js";
import graph from "./views/graph.js";
import memories from "./views/memories.js";
import memory from "./views/memory.js";
import note from "./views/note.js";
import notes from "./views/notes.js";
import replies from "./views/replies.js";
import review from "./views/review.js";
import signIn from "./views/sign-in.js";

const VIEWS = new Map(Object.entries({ activity, graph, memories, memory, note, notes, replies, review }));
const TABS = { memory: "memories", note: "notes" };
const [main, nav, user] = ["main", "nav", "#user"].map((selector) => document.querySelector(selector));
let latest = 0;

async function load(view, parameters) {
  try {
    const me = await get("me");
    return { me, content: await VIEWS.get(view)(parameters, me) };
  } catch (error) {
    if (error.status === 401) return { me: null, content: signIn() };
    return {
      content: [heading(error.status === 404 ? "Not found" : "That did not work"), h("p.error", error.message)],
    };
  }
}

async function show() {
  if (location.hash.startsWith("#key=")) {
    setKey(location.hash.slice("#key=".length));
    history.replaceState(null, "", "#/memories");
  }
  const route = current();
  const view = VIEWS.has(route.view) ? route.view : "memories";
  const turn = ++latest;
  main.ariaBusy = "true";
  const { me, content } = await load(view, route.parameters);
  if (turn !== latest) return;

  if (me !== undefined) {
    nav.hidden = !me;
    user.textContent = me?.user_id ?? "";
  }
  for (const tab of nav.children) tab.ariaCurrent = tab.hash === `#/${TABS[view] ?? view}` ? "page" : null;
  const focused = document.activeElement.id;
  main.replaceChildren(h(`div.${view}`, content));
  main.ariaBusy = null;
  document.title = `${nav.querySelector("[aria-current]").textContent} · factkeep`;
  // The keyboard stays in the field that it was in, and else starts from the new heading.
  const target = document.getElementById(focused) ?? main.querySelector("h1");
  target.focus({ preventScroll: true });
  scrollTo(0, 0);
  if (target.type === "search") target.setSelectionRange(target.value.length, target.value.length);
}

addEventListener("hashchange", show);
addEventListener("popstate", () => document.querySelector("dialog")?.close());
nav.addEventListener("click", (event) => event.target.hash === location.hash && refresh());
addEventListener("keydown", (event) => {
  const search = main.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
    search.select();
  }
});
show();
