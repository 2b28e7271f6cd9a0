// Shows the view that the address names. A view is an async function from parameters and the account to elements.

import { actFor, get, hasKey, setKey, signOut } from "./api.js";
import { button, drafts, heading, toast } from "./controls.js";
import { h } from "./dom.js";
import { HOME, current, link, place, places, refresh } from "./routes.js";
import activity from "./views/activity.js";
import graph from "./views/graph.js";
import home from "./views/home.js";
import memories from "./views/memories.js";
import memory from "./views/memory.js";
import note from "./views/note.js";
import notes from "./views/notes.js";
import { banner, costs, jobs, users } from "./views/operator.js";
import replies from "./views/replies.js";
import review from "./views/review.js";
import signIn from "./views/sign-in.js";
import thread from "./views/thread.js";

const VIEWS = new Map(
  Object.entries({
    activity,
    graph,
    home,
    memories,
    memory,
    note,
    notes,
    replies,
    review,
    thread,
  }),
);
const OPERATOR_VIEWS = new Map(Object.entries({ users, jobs, costs }));
// The tab of each view that has none of its own.
const TABS = {
  memory: "memories",
  note: "notes",
  thread: "home",
};
const [main, nav, account, user] = ["main", "nav", "#account", "#user"].map((s) => document.querySelector(s));
let latest = 0;
let shown; // The place of the view that is on the screen.
let userId;

/** One user's typing and places must not show up for the next. */
function switchTo(id) {
  if (id !== userId) for (const kept of [drafts, places]) kept.clear();
  userId = id;
}

async function load(view, parameters) {
  if (!hasKey()) return { me: null, content: signIn() };
  let me;
  try {
    // Leaving a user's memory closes it, so that the next look is recorded too.
    if (OPERATOR_VIEWS.has(view)) actFor(null);
    me = await get("me");
    switchTo(me.user_id);
    const [views, first] = me.user_id === null ? [OPERATOR_VIEWS, "users"] : [VIEWS, HOME];
    if (!views.has(view)) {
      history.replaceState(null, "", link(first));
      return refresh();
    }
    const content = await views.get(view)(parameters, me);
    return { me, content: [me.operator && me.user_id !== null && banner(me.user_id), content] };
  } catch (error) {
    if (error.status === 401) return { me: null, content: signIn({ refused: true }) };
    const title = error.status === 404 ? "Not found" : "That did not work";
    return { me, content: [heading(title, null, button("Try again", refresh)), h("p.error", error.message)] };
  }
}

/** Finds the focused control again once the view has been drawn anew. */
function selectorOf(element) {
  if (!main.contains(element)) return null;
  if (element.id) return `#${CSS.escape(element.id)}`;
  return element.matches("a") ? `a[href="${CSS.escape(element.getAttribute("href"))}"]` : null;
}

async function show() {
  if (location.hash.startsWith("#key=")) {
    setKey(location.hash.slice("#key=".length));
    history.replaceState(null, "", link(HOME));
  }
  const route = current();
  const view = VIEWS.has(route.view) || OPERATOR_VIEWS.has(route.view) ? route.view : HOME;
  const turn = ++latest;
  main.ariaBusy = "true";
  const loaded = await load(view, route.parameters);
  if (turn !== latest) return;
  const { me, content } = loaded;

  if (me !== undefined) {
    nav.hidden = account.hidden = !me;
    user.textContent = me?.user_id ?? "";
    for (const tab of nav.children) tab.hidden = OPERATOR_VIEWS.has(tab.hash.slice(2)) !== (me?.user_id === null);
  }
  if (me === null) {
    document.querySelector("dialog")?.close();
    toast("");
  }
  for (const tab of nav.children) tab.ariaCurrent = tab.hash === link(TABS[view] ?? view) ? "page" : null;
  document.title = `${(me && nav.querySelector("[aria-current]")?.textContent) || "Memory"} · factkeep`;

  const focus = selectorOf(document.activeElement);
  if (shown) Object.assign(shown, { scroll: scrollY, focus });
  shown = place();
  main.replaceChildren(h(`div.${view}`, content));
  main.ariaBusy = null;
  // The keyboard stays in the field that it was in, or returns to the link that it left by, or starts from the top.
  const selectors = [focus?.startsWith("#") && focus, shown.focus, "[type=password]", "h1"].filter(Boolean);
  const target = selectors.map((selector) => main.querySelector(selector)).find(Boolean);
  target.focus({ preventScroll: true });
  scrollTo(0, shown.scroll);
  if (target.type === "search") target.setSelectionRange(target.value.length, target.value.length);
}

history.scrollRestoration = "manual";
addEventListener("hashchange", show);
addEventListener("popstate", () => document.querySelector("dialog")?.close());
addEventListener("beforeunload", (event) => drafts.size > 0 && event.preventDefault());
nav.addEventListener("click", ({ target }) => {
  places.delete(target.hash);
  if (target.hash === location.hash) refresh();
});
document.querySelector("#sign-out").addEventListener("click", () => {
  signOut();
  switchTo(undefined);
  history.replaceState(null, "", link(HOME));
  refresh();
});
addEventListener("keydown", (event) => {
  const search = main.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select, dialog *")) {
    event.preventDefault();
    search.focus();
    search.select();
  }
});
show();
