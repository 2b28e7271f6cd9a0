// Background work, what it cost, the audit trail and the export.

import { get, request, send } from "../api.js";
import { button, filters, heading, paged, toast } from "../controls.js";
import { h } from "../dom.js";
import { clip, count, moment } from "../format.js";
import { link, refresh } from "../routes.js";
import { memoryLink, meta, speaker, toReader } from "../rows.js";
import { choice, named } from "../scope.js";
import { POLICIES } from "./review.js";

// What each action did, given its subject. Most subjects are ids, which mean nothing to the reader.
const ACTIONS = new Map(
  Object.entries({
    add: () => "Fact added",
    update: () => "Fact changed",
    retire: () => "Fact ended",
    reply: () => "Reply given",
    approve: () => "Memory approved",
    reject: () => "Memory rejected",
    forget: (id) => (id ? "A memory was forgotten" : "Forgetting was asked for in a chat"),
    undo: () => "Forgetting undone",
    erase: () => "A project’s or an agent’s memory was erased",
    expire: () => "Old memories expired",
    private: () => "A conversation was made private",
    consent: (policy) => `Privacy set to “${POLICIES.get(policy)}”`,
    import: () => "Memories imported",
    "add note": () => "Note added",
    "edit note": () => "Note changed",
    "move note": () => "Note moved",
    "delete note": () => "Note deleted",
    purge: () => "A note and its history were removed",
    "grant read": (member) => `Reading allowed for ${member}`,
    "grant write": (member) => `Writing allowed for ${member}`,
    "grant admin": (member) => `Admin rights given to ${member}`,
    revoke: (member) => `Access ended for ${member}`,
    publish: () => "Opened for all users to read",
    unpublish: () => "Closed to all but its members",
    look: () => "This memory was opened",
    "create key": () => "A sign-in key was made",
    "revoke key": () => "A sign-in key was cancelled",
  }),
);

export default async function activity({ space }, me) {
  const load = (page) => get("audit", { ...page, space });
  const [s, trail] = await Promise.all([get("status"), paged(load, (event) => row(event, space, me), "Nothing yet.")]);
  // Only its admins may read a space's trail.
  const administered = Object.keys(me.spaces).filter((name) => me.spaces[name] === "admin");
  const chooser = choice("space", "Space", "Private memory", named(administered, "Shared in "), space);
  const waiting = [`${s.failed.toLocaleString()} failed`, s.unembedded > 0 && `${s.unembedded.toLocaleString()} to index`];
  return [
    heading(
      "Activity",
      "Background work, what it cost, and every change.",
      button("Export", download),
      button("Run jobs now", flush, "primary"),
    ),
    h(
      "div.tiles",
      tile("Facts", s.facts, `${count(s.messages, "message")} stored`),
      tile("Queued", s.queued, waiting.filter(Boolean).join(", ")),
      tile("Model calls", s.calls, `${count(s.refused, "proposal")} refused`),
      tile(
        "Tokens",
        s.input_tokens + s.output_tokens,
        `${s.input_tokens.toLocaleString()} in, ${s.output_tokens.toLocaleString()} out`,
      ),
    ),
    s.last_error &&
      h(
        "div.notice",
        h("p", "Some background work failed. Nothing is lost: it is tried again by itself, or with “Run jobs now”."),
        h("details", h("summary", "The error, for whoever runs this server"), h("p.text", s.last_error)),
      ),
    h("div.bar", h("h2", "Audit trail"), chooser && filters(chooser)),
    trail,
  ];
}

const tile = (name, figure, detail) =>
  h(
    "section.card",
    { "aria-label": name },
    h("div.quiet", name),
    h("div.figure", figure.toLocaleString()),
    meta(detail),
  );

function row(event, space, me) {
  const { at, actor, action, subject, why, thread_id } = event;
  const what = ACTIONS.get(action)?.(subject) ?? action;
  const by = actor !== "retention" && action !== "reply" && `by ${speaker(actor, me)}`;
  const source = thread_id && !space && h("a", { href: link("thread", { id: thread_id }) }, "open the conversation");
  return h("li", meta(h("strong", what), by, moment(at), source), words(event, space), why && meta(toReader(why, me)));
}

/** What the event wrote and what it replaced, as they were then. */
function words({ action, subject, text, previous }, space) {
  if (action === "reply") return h("a.text", { href: link("replies", { id: subject }) }, clip(text, 200));
  const before = previous && h("del.text.quiet", clip(previous));
  if (!action.endsWith(" note")) return [before, text && memoryLink(text, { id: subject, space })];
  const name = action === "delete note" ? h("p", subject) : h("a", { href: link("note", { path: subject, space }) }, subject);
  return action === "move note" ? [before, name] : [name, before, text && h("p.text", clip(text))];
}

async function flush() {
  await send("POST", "flush").finally(refresh);
  toast("Done.");
}

async function download() {
  const href = URL.createObjectURL(await (await request("GET", "export")).blob());
  h("a", { href, download: "factkeep.jsonl" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
