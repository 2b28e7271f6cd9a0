// The assistant's replies and, for one of them, why it said that: all that memory gave the model, as it was then.

import { get, path } from "../api.js";
import { chip, empty, heading, paged } from "../controls.js";
import { h } from "../dom.js";
import { clip, count, day, moment } from "../format.js";
import { link } from "../routes.js";
import { meta, scopeChips, speaker } from "../rows.js";

const LONG_TEXT = 600;
const LONG_OUTLINE = 8;

// In the order shown: each way that a memory reaches the model, with its title and what that means.
const SECTIONS = new Map([
  ["recalled", ["Recalled for this message", "Memory chose these because they seemed to bear on it."]],
  ["found", ["Looked up by the assistant", "What its own searches found, and what it read."]],
  ["pinned", ["Pinned facts and standing instructions", "Given with every message."]],
  ["profile", ["Profile", "Given with every message."]],
  ["blocks", ["Core blocks", "Notes that are given with every message."]],
  ["earlier", ["Looked up earlier in the conversation", "The assistant could still see these results."]],
  ["vault", ["Outline of the notes", "Given with every message, so that the assistant knows what it can read."]],
]);
const TOOLS = {
  recall_storage_search: "found in past chats and facts",
  archival_memory_search: "found in the archive",
  archival_memory_read: "opened and read",
  search_resource: "found in the notes",
  read_note: "opened and read",
  read_project: "opened and read",
  list_projects: "in the list of projects",
};

export default async function replies({ id }, me) {
  if (id) return explanation(await get(path`replies/${id}`), me);
  return [
    heading("Replies", "Choose a reply to see why the assistant said it."),
    await paged((page) => get("replies", page), row, "No replies yet. They appear here after a chat."),
  ];
}

const row = ({ subject, at, text, question }) =>
  h(
    "li",
    question && h("p.text.quiet", clip(question, 200)),
    h("a.text.answer", { href: link("replies", { id: subject }) }, clip(text, 300)),
    meta(moment(at)),
  );

function explanation(reply, me) {
  const { question, text, at, thread_id, given, complete } = reply;
  const sections = [...SECTIONS].map(([name, about]) => {
    const items = given.filter((one) => sectionOf(one) === name);
    return items.length > 0 && section(name, about, items, me);
  });
  const lacking = complete ? "Memory gave the assistant nothing for this reply." : "No memories were recorded with it.";
  return [
    heading(
      "Why it said this",
      moment(at),
      thread_id && h("a.button", { href: link("thread", { id: thread_id }) }, "Open the conversation"),
    ),
    h(
      "div.card.exchange",
      meta(h("strong", me.operator ? "The user wrote" : "You wrote")),
      question ? words(question) : h("p.quiet", "This message is not stored. It may have been forgotten."),
      meta(h("strong", "The assistant replied"), scopeChips(reply)),
      words(text),
    ),
    !complete &&
      h("p.notice", "This reply was imported or saved without a full record. The assistant may have been given more."),
    given.length
      ? h("p.quiet", "Besides the conversation so far, it was given these, in the words that they had then. Open one to correct it.")
      : empty(lacking),
    sections,
  ];
}

function sectionOf({ via, pinned, earlier }) {
  if (!SECTIONS.has(via)) return earlier ? "earlier" : "found";
  return via === "recalled" && pinned ? "pinned" : via;
}

function section(name, [title, about], items, me) {
  const missing = (state) => items.filter((one) => one.state === state).length;
  const [gone, hidden] = ["gone", "no_access"].map(missing);
  const memories = (n) => count(n, "memory", "memories");
  const list = h(
    "ul.rows",
    items.filter((one) => !["gone", "no_access"].includes(one.state)).map((one) => source(one, me)),
    gone > 0 && h("li.quiet", `${memories(gone)}, since forgotten or removed.`),
    hidden > 0 && h("li.quiet", `${memories(hidden)} from a space that is no longer shared with ${speaker("user", me)}.`),
  );
  const folded = name === "vault" && items.length > LONG_OUTLINE;
  return h(
    "section.given",
    { "aria-label": title },
    h("div", h("h2", title), h("p.quiet", about)),
    folded ? h("details", h("summary", `Show its ${items.length} lines`), list) : list,
  );
}

function source(one, me) {
  const { via, kind, state, text, now, path: file, author, at, space } = one;
  const isNote = kind === "note" || kind === "block";
  const name = kind === "block" ? file.replace(/^[^/]*\/|\.(md|markdown)$/gi, "") : file;
  const href = address(one);
  const edited = state === "changed" && !isNote && !text;
  const title = isNote ? name : edited ? "A message whose words of that time are not kept" : clip(text, LONG_TEXT);
  return h(
    "li",
    href ? h(isNote ? "a.source" : "a.text", { href }, title) : h("p.text", title),
    isNote ? text && words(text) : text.length > LONG_TEXT && whole(text),
    now && h("p.now", h("span.quiet", "It now says: "), h("span.text", clip(now))),
    meta(
      status(one),
      chip(file?.endsWith("/") ? "folder" : kind === "passage" ? "document" : kind),
      scopeChips({ space }),
      kind === "passage" ? file : !isNote && `from ${speaker(author, me)}`,
      at && day(at),
      TOOLS[via],
    ),
  );
}

function address({ kind, state, id, path: file, space }) {
  if (kind !== "note" && kind !== "block") return link("memory", { id, space });
  if (file.endsWith("/")) return link("notes", { space });
  return state === "ended" ? null : link("note", { path: file, space });
}

function status({ kind, state }) {
  if (state === "changed") return chip("changed", "warm");
  if (state === "ended") return chip({ fact: "no longer true", message: "out of date" }[kind] ?? "deleted", "warm");
  return null;
}

const whole = (text) => h("details", h("summary", "Show all of it"), h("p.text", text));
const words = (text) => [h("p.text", clip(text.trim(), LONG_TEXT)), text.length > LONG_TEXT && whole(text)];
