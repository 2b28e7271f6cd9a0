// One fact with its timeline and quotes, or one message. Edit, pin and forget.

import { get, path, send } from "../api.js";
import { asOf, button, chip, dialog, field, filters, heading, textarea, toast } from "../controls.js";
import { h } from "../dom.js";
import { clip, count, day, endOf, isPast, moment } from "../format.js";
import { go, link, refresh } from "../routes.js";
import { factChips, meta, quote } from "../rows.js";

export default async function memory({ id, space, as_of }) {
  const hit = await get(path`memories/${id}`, { space });
  if (hit.kind !== "fact") return message(hit, space);
  const [fact, history] = await Promise.all(
    [path`facts/${id}`, path`facts/${id}/history`].map((r) => get(r, { space })),
  );

  const then = new Date(endOf(as_of) ?? Date.now());
  const standing = history.find(
    (v) => !v.retired && (!as_of || new Date(v.valid_from) <= then) && (!v.valid_to || then < new Date(v.valid_to)),
  );
  const mark = as_of ? `true on ${day(then)}` : "true now";
  const entities = space
    ? []
    : fact.entities.map(({ name }) => h("a", { href: link("graph", { around: name }) }, name));
  return [
    heading(clip(fact.text, 200), null, !isPast(fact.valid_to) && changes(fact, space), forgetting(hit, space)),
    meta(chip("fact"), factChips(fact), entities),
    h("div.bar", h("h2", "Timeline"), filters(asOf(as_of), h("button", "Show"))),
    !standing && h("p.notice", `This is not ${mark}.`),
    h("ol.timeline", history.map((v, i) => version(v, history[i - 1], v === standing && mark, space)).reverse()),
    metadata(fact),
  ];
}

function version(v, before, mark, space) {
  const repeats = v.text === before?.text;
  const text = v.retired ? "Stopped being true." : v.text;
  return h(
    "li",
    { "aria-current": mark && "true" },
    h("div.when", day(v.valid_from), !v.retired && v.valid_to && h("span.quiet", ` to ${day(v.valid_to)}`)),
    h(
      "div.card",
      h("p.text", text),
      meta(
        mark && chip(mark, "accent"),
        `${v.firmness} by ${v.author}`,
        `recorded ${moment(v.created_at)}`,
        `writer: ${v.writer}`,
        repeats && !v.retired && "same words as before",
        v.parent_ids.map((id, i) => h("a", { href: link("memory", { id, space }) }, `source fact ${i + 1}`)),
      ),
      v.reason && h("p.quiet", v.reason),
      v.evidence.map(quote),
    ),
  );
}

function message(hit, space) {
  const note = hit.kind === "note" && hit.metadata.path;
  return [
    heading(
      note || `A ${hit.kind}`,
      null,
      note ? h("a.button", { href: link("note", { path: note, space }) }, "Open the note") : forgetting(hit, space),
    ),
    h(
      "div.card",
      h("p.text", hit.text || "These words are no longer recalled."),
      meta(hit.author, moment(hit.at), !note && hit.thread_id && `thread ${hit.thread_id}`),
    ),
    metadata(hit),
  ];
}

const metadata = ({ metadata }) =>
  Object.keys(metadata).length > 0 && [h("h2", "Metadata"), h("pre.card", JSON.stringify(metadata, null, 2))];

function changes(fact, space) {
  async function update(change, done) {
    await send("PATCH", path`facts/${fact.id}`, { space }, { text: fact.text, revision: fact.revision, ...change });
    toast(done);
    refresh();
  }
  const edit = () =>
    dialog(
      { title: "Edit this fact", verb: "Save", submit: ({ text }) => update({ text }, "Saved as a new version.") },
      field("Fact", textarea(fact.text, { required: true })),
    );
  const pin = () => update({ pinned: !fact.pinned }, fact.pinned ? "Unpinned." : "Pinned: it goes into every prompt.");
  return [button("Edit", edit), button(fact.pinned ? "Unpin" : "Pin", pin)];
}

function forgetting(hit, space) {
  async function submit() {
    const { facts, messages, thread_ids, remains } = await send("DELETE", path`memories/${hit.id}`, { space });
    const left = thread_ids.length ? [`It stays in the transcript of ${count(thread_ids.length, "thread")}.`] : [];
    const done = `Forgot ${count(facts, "fact")}, and words in ${count(messages, "message")}.`;
    toast([done, ...left, ...remains].join(" "));
    go("memories", { space });
  }
  const ask = () =>
    dialog(
      { title: "Forget this for good?", verb: "Forget for good", kind: "danger", submit },
      h("blockquote", h("p.text", clip(hit.text))),
      h("p.quiet", "Its history, the words that it came from and all that was drawn from it go too. There is no undo."),
    );
  return button("Forget", ask, "danger");
}
