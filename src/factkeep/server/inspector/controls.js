// Buttons, forms, dialogs and lists that several views use.

import { h } from "./dom.js";
import { current, go, link, place, places, refresh } from "./routes.js";

const PAGE = 25;
const MOST_A_REQUEST = 1000;
const SLOW_DOUBLE_CLICK_MS = 1500;
let toastTimer;
let lastClick;

export function toast(text, failed = false) {
  const element = document.querySelector("#toast");
  Object.assign(element, { textContent: text, className: failed ? "failed" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), failed || text.length > 100 ? 15000 : 6000);
}

/** The second half of a double click must not press whatever the first half has brought under the pointer. */
function ignoreSecondClick(event) {
  const { detail, clientX: x, clientY: y, timeStamp: time, target } = event;
  if (!detail || !target.closest("button, a")) return;
  const [last, inDialog] = [lastClick, Boolean(target.closest("dialog"))];
  const sameSpot = last && Math.hypot(x - last.x, y - last.y) < 4 && time - last.time < SLOW_DOUBLE_CLICK_MS;
  if (sameSpot && (detail > 1 || inDialog !== last.inDialog)) {
    event.preventDefault();
    event.stopPropagation();
  } else lastClick = { x, y, time, inDialog };
}
addEventListener("click", ignoreSecondClick, { capture: true });

/** Whether a call failed because its subject was changed or removed elsewhere. */
export const isStale = (error) => [404, 409].includes(error.status);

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
      // Drawing the view again shows what has changed, or the sign-in page.
      if (error.status === 401 || isStale(error)) refresh();
    } finally {
      element.ariaBusy = null;
    }
  };

export const button = (label, action, kind = "plain") =>
  h(`button.${kind}`, { type: "button", onclick: acting(action) }, label);

const fieldsOf = (element) => Object.fromEntries(new FormData(element));

/** Sets a form's fields by name, as if they had been typed. */
export function fill(form, fields) {
  for (const [name, value] of Object.entries(fields)) if (form.elements[name]) form.elements[name].value = value;
  form.dispatchEvent(new Event("input"));
}

/** Calls `submit` with the fields by name, and the form. If that fails, what was typed stays, above the reason. */
export function form(submit, ...children) {
  const reason = h("p.error", { role: "alert" });
  const onsubmit = acting(
    (element) => {
      reason.replaceChildren();
      return submit(fieldsOf(element), element);
    },
    (text) => {
      reason.replaceChildren(text);
      reason.scrollIntoView({ block: "nearest" });
    },
  );
  return h("form", { onsubmit }, children, reason);
}

export const field = (label, control) => h("label.field", h("span", label), control);
export const textarea = (text, attributes) => h("textarea", { name: "text", rows: 3, ...attributes }, text);

/** `options` are [value, text] pairs. */
export const select = (attributes, options, chosen) =>
  h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { value, selected: value === (chosen ?? "") }, text)),
  );

/** The fields of each dialog that was closed unsaved. They are kept off the disk, as the memory may be encrypted. */
export const drafts = new Map();

/** A modal form, which closes once `submit` has succeeded. Under the name `draft`, typing outlives Cancel. */
export function dialog({ title, verb, kind = "primary", submit, draft }, ...children) {
  const restored = h(
    "p.notice.bar",
    { hidden: !drafts.has(draft) },
    "This is what you typed earlier and did not save.",
  );
  const body = form(
    async (...given) => {
      try {
        await submit(...given);
      } catch (error) {
        // A question about something that has changed since must be asked anew.
        if (draft || !isStale(error)) throw error;
        toast(error.message, true);
        refresh();
      }
      drafts.delete(draft);
      element.close();
    },
    h("h2", title),
    restored,
    children,
    h(
      "div.actions",
      button("Cancel", () => element.close()),
      h(`button.${kind}`, verb),
    ),
  );
  const untouched = fieldsOf(body);
  restored.append(
    button("Discard it", () => {
      fill(body, untouched);
      restored.hidden = true;
      body.querySelector("textarea").focus();
    }),
  );
  body.addEventListener("input", () => {
    if (!draft || JSON.stringify(fieldsOf(body)) === JSON.stringify(untouched)) drafts.delete(draft);
    else drafts.set(draft, fieldsOf(body));
  });
  body.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) body.requestSubmit();
  });
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() }, body);
  if (drafts.has(draft)) fill(body, drafts.get(draft));
  document.body.append(element);
  element.showModal();
  const first = body.querySelector("textarea, input:not([type=hidden])");
  if (first?.rows <= 3) first.selectionStart = first.value.length;
  first?.focus();
  return element;
}

/** A form whose fields are parameters of the current view. A choice from a list or a calendar applies at once. */
export function filters(...children) {
  const { view, parameters } = current();
  const element = form((fields) => {
    const changed = { ...parameters, ...fields };
    places.set(link(view, changed), { scroll: scrollY, rows: {} });
    go(view, changed);
  }, children);
  // A date that is being typed changes with each digit, so that waits for Enter.
  let typing = false;
  element.addEventListener("keydown", () => (typing = true));
  element.addEventListener("pointerdown", () => (typing = false));
  element.addEventListener("change", ({ target }) => {
    if (target.matches("select") || (target.type === "date" && !typing)) element.requestSubmit();
  });
  element.className = "filters";
  element.role = "search";
  return element;
}

export const dateInput = (attributes) =>
  h("input", { type: "date", min: "1000-01-01", max: "9999-12-30", ...attributes });
export const asOf = (value) => h("label.inline", "As of", dateInput({ id: "as-of", name: "as_of", value }));

export const heading = (title, about, ...actions) =>
  h("div.heading", h("div", h("h1", { tabindex: -1 }, title), about && h("p.quiet", about)), h("div.actions", actions));

export const empty = (text) => h("p.empty", text);
export const chip = (text, kind = "plain") => h(`span.chip.${kind}`, text);

/**
 * A list that grows on request. `load({limit, offset})` gives the items, and `draw(item, position)` makes each an <li>.
 * `nothing` is a sentence or an element. A view with several lists gives each a `name`.
 *
 * It is read from the top each time, so no row repeats or is skipped when others were added or removed meanwhile. It
 * grows by half, which keeps all of that reading linear.
 */
export async function paged(load, draw, nothing, { name = "rows", first = PAGE } = {}) {
  const [list, lengths] = [h("ul.rows"), place().rows];
  let rows = new Map();
  const more = button("Show more", async () => {
    const before = new Set(list.children);
    await show(rows.size + Math.max(first, Math.ceil(rows.size / 2)));
    const next = list.children[[...list.children].findLastIndex((row) => before.has(row)) + 1];
    if (next) Object.assign(next, { tabIndex: -1 }).focus();
  });
  async function show(length) {
    const items = await firstOf(load, length + 1);
    const keyed = [...new Map(items.slice(0, length).map((item) => [JSON.stringify(item), item]))];
    rows = new Map(
      await Promise.all(keyed.map(async ([key, item], i) => [key, rows.get(key) ?? (await draw(item, i))])),
    );
    list.replaceChildren(...rows.values());
    more.hidden = items.length <= length;
    lengths[name] = length;
  }
  await show(lengths[name] ?? first);
  if (rows.size) return h("div.paged", list, more);
  return typeof nothing === "string" ? empty(nothing) : nothing;
}

async function firstOf(load, count) {
  const items = [];
  for (let offset = 0; offset < count && items.length === offset; offset += MOST_A_REQUEST) {
    items.push(...(await load({ limit: Math.min(count - offset, MOST_A_REQUEST), offset })));
  }
  return items;
}
