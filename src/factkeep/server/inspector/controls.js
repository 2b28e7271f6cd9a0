// Buttons, forms, dialogs and lists that several views use.

import { h } from "./dom.js";
import { current, go } from "./routes.js";

const PAGE = 25;
let toastTimer;

export function toast(text, failed = false) {
  const element = document.querySelector("#toast");
  Object.assign(element, { textContent: text, className: failed ? "failed" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), failed || text.length > 100 ? 15000 : 6000);
}

/** A handler that runs once at a time and shows its error. `disabled` would take the keyboard's focus away. */
const acting =
  (action, report = (text) => toast(text, true)) =>
  async (event) => {
    event.preventDefault();
    const element = event.currentTarget;
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action(element);
    } catch (error) {
      report(error.message);
    } finally {
      element.ariaBusy = null;
    }
  };

export const button = (label, action, kind = "plain") =>
  h(`button.${kind}`, { type: "button", onclick: acting(action) }, label);

/** Calls `submit` with the fields by name. If that fails, what was typed stays, above the reason. */
export function form(submit, ...children) {
  const reason = h("p.error", { role: "alert" });
  const onsubmit = acting(
    (element) => submit(Object.fromEntries(new FormData(element))),
    (text) => reason.replaceChildren(text),
  );
  return h("form", { onsubmit }, children, reason);
}

export const field = (label, control) => h("label.field", h("span", label), control);
export const textarea = (text, attributes) => h("textarea", { name: "text", rows: 3, ...attributes }, text);

/** A modal form, which closes once `submit` has succeeded. */
export function dialog({ title, verb, kind = "primary", submit }, ...children) {
  const cancel = button("Cancel", () => element.close());
  const element = h(
    "dialog",
    { "aria-label": title, onclose: () => element.remove() },
    form(
      (fields) => submit(fields).then(() => element.close()),
      h("h2", title),
      children,
      h("div.actions", cancel, h(`button.${kind}`, verb)),
    ),
  );
  document.body.append(element);
  element.showModal();
}

/** A form whose fields are parameters of the current view. */
export function filters(...children) {
  const { view, parameters } = current();
  const element = form((fields) => go(view || "memories", { ...parameters, ...fields }), children);
  element.className = "filters";
  element.role = "search";
  return element;
}

export const asOf = (value) =>
  h("label.inline", "As of", h("input", { type: "date", id: "as-of", name: "as_of", max: "9999-12-30", value }));

export const heading = (title, about, ...actions) =>
  h("div.heading", h("div", h("h1", { tabindex: -1 }, title), about && h("p.quiet", about)), h("div.actions", actions));

export const empty = (text) => h("p.empty", text);
export const chip = (text, kind = "plain") => h(`span.chip.${kind}`, text);

/** A list that grows a page at a time. `load({limit, offset})` gives the items, and `draw` makes each an <li>. */
export async function paged(load, draw, nothing) {
  const list = h("ul.rows");
  const more = button("Show more", async () => {
    const [first] = await extend();
    if (first) Object.assign(first, { tabIndex: -1 }).focus();
  });
  async function extend() {
    const items = await load({ limit: PAGE + 1, offset: list.children.length });
    const rows = await Promise.all(items.slice(0, PAGE).map(draw));
    list.append(...rows);
    more.hidden = items.length <= PAGE;
    return rows;
  }
  return (await extend()).length ? h("div.paged", list, more) : empty(nothing);
}
