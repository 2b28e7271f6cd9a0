// One fact with its timeline and quotes, or one message. Edit, end, pin and forget.

import { find, get, path, send } from "../api.js";
import { asOf, button, chip, dateInput, dialog, drafts, field, filters, heading, toast } from "../controls.js";
import { h } from "../dom.js";
import { editor } from "../editor.js";
import { clip, count, day, endOf, isPast, isoDay, moment, startOf } from "../format.js";
import { go, goBack, link, refresh } from "../routes.js";
import { factChips, meta, quote, scopeChips, speaker, toReader } from "../rows.js";
import { canWrite } from "../scope.js";

const FIRMNESS = {
  stated: "stated by",
  mentioned: "mentioned in passing by",
  tentative: "said with doubt by",
  inferred: "inferred from the words of",
  assistant: "reported by",
};
const WRITERS = {
  direct: "entered directly",
  review: "approved in review",
  verbatim: "kept word for word",
  llm: "noted by the model",
  mem0: "noted by the model",
  tool: "saved by the assistant",
  consolidation: "made while tidying up",
};

export default async function memory({ id, space, as_of }, me) {
  const hit = await get(path`memories/${id}`, { space });
  if (hit.kind !== "fact") return message(hit, space, me);
  const [fact, history] = await Promise.all(
    [path`facts/${id}`, path`facts/${id}/history`].map((route) => get(route, { space })),
  );

  const reached = (time) => Boolean(time) && (as_of ? isoDay(time) <= as_of : isPast(time));
  const standing = history.findLast((v) => !v.retired && reached(v.valid_from) && !reached(v.valid_to));
  const mark = as_of ? `true on ${day(as_of)}` : "true now";
  const entities = fact.entities.map(({ name }) => h("a", { href: link("graph", { around: name, space }) }, name));
  const entries = history.map((v, i) => version(history, i, v === standing && mark, space, me));
  return [
    heading(clip(fact.text, 200), null, canWrite(me, space) && [changes(fact, space), forgetting(hit, space)]),
    meta(chip("fact"), factChips(fact, space), !canWrite(me, space) && chip("read-only for you"), entities),
    h("div.bar", h("h2", "Timeline"), filters(asOf(as_of), h("button", "Show"))),
    !standing && h("p.notice", as_of ? `This was not ${mark}.` : whyNotTrue(fact)),
    h("ol.timeline", entries.reverse()),
    metadata(fact),
  ];
}

const whyNotTrue = ({ valid_from }) =>
  isPast(valid_from) ? "This is no longer true." : `This is not true yet. It starts on ${day(valid_from)}.`;

function version(history, i, mark, space, me) {
  const [v, before] = [history[i], history[i - 1]];
  // Of several versions with one start, only the last was true for any time.
  const overtaking = history.slice(i + 1).filter((later) => +new Date(later.valid_from) === +new Date(v.valid_from));
  const wrong = overtaking.some((later) => later.corrects && later.text !== v.text);
  const replaced = !v.retired && overtaking.some((later) => later.retired || later.text !== v.text);
  const repeats = !v.retired && !before?.retired && v.text === before?.text;
  const amendment =
    v.pinned === before?.pinned ? "Same words, with other details." : v.pinned ? "Pinned." : "Unpinned.";
  const until = !v.retired && !overtaking.length && v.valid_to && h("span.quiet", ` to ${day(v.valid_to)}`);
  return h(
    "li",
    { "aria-current": mark && "true" },
    h("div.when", wrong ? "Never true" : [replaced && "Until ", day(v.valid_from), until]),
    h(
      "div.card",
      h(wrong ? "s.text" : "p.text", v.retired ? `${isPast(v.valid_from) ? "Stopped" : "Stops"} being true.` : v.text),
      meta(
        mark && chip(mark, "accent"),
        `${FIRMNESS[v.firmness]} ${speaker(v.author, me)}`,
        WRITERS[v.writer],
        `recorded ${moment(v.created_at)}`,
        v.parent_ids.map((id, i) => h("a", { href: link("memory", { id, space }) }, `source fact ${i + 1}`)),
      ),
      (v.reason || repeats) && h("p.quiet", toReader(v.reason, me) || amendment),
      !repeats && v.evidence.map(quote),
    ),
  );
}

function message(hit, space, me) {
  const note = hit.kind === "note" && hit.metadata.path;
  const open = (text, ...address) => h("a.button", { href: link(...address) }, text);
  return [
    heading(
      note || (hit.kind === "passage" ? "From a document" : "A message"),
      null,
      note && open("Open the note", "note", { path: note, space }),
      hit.kind === "message" && hit.author === "assistant" && open("Why it said this", "replies", { id: hit.id }),
      hit.thread_id && !space && open("Open the conversation", "thread", { id: hit.thread_id }),
      !note && canWrite(me, space) && forgetting(hit, space),
    ),
    h(
      "div.card",
      hit.text
        ? h("p.text", hit.text)
        : h("p.quiet", "This is out of date or waits for review, so it is not recalled."),
      meta(`from ${speaker(hit.author, me)}`, moment(hit.at), scopeChips({ ...hit, space })),
    ),
    metadata(hit),
  ];
}

const metadata = ({ metadata }) =>
  Object.keys(metadata).length > 0 &&
  h("details", h("summary", "Other stored details"), h("pre.card", JSON.stringify(metadata, null, 2)));

function changes(fact, space) {
  const [begun, ended] = [fact.valid_from, fact.valid_to].map(isPast);
  return [
    button("Edit", () => edit(fact, space)),
    !ended && button(begun ? "No longer true" : "Will not happen", () => end(fact, space)),
    // What is in a shared space is only ever recalled, so a pin would do nothing there.
    !space &&
      begun &&
      !ended &&
      Object.assign(
        button(fact.pinned ? "Unpin" : "Pin", () => pin(fact)),
        { id: "pin" },
      ),
  ];
}

/** A change follows whatever else happened on its day, so today is this moment, and the fact's first day is its end. */
function chosenTime(date, fact) {
  if (date === isoDay()) return null;
  return date === isoDay(fact.valid_from) ? endOf(date) : startOf(date);
}

function edit(fact, space) {
  const route = path`facts/${fact.id}`;
  async function save({ text, how, on }, revision) {
    if (!revision) {
      const { kind, category, project_id, agent_id } = fact;
      const { id } = await send("POST", "facts", { space, project_id, agent_id }, { text, kind, category });
      go("memory", { id, space });
      return "Saved as a new fact.";
    }
    if (how !== "changed") {
      const saved = await send("POST", `${route}/correct`, { space }, { text, revision });
      return saved.revision === revision ? "Nothing was changed." : "Corrected. The earlier words count as never true.";
    }
    const saved = await send("PATCH", route, { space }, { text, revision, at: chosenTime(on, fact) });
    if (saved.revision === revision) return "Nothing was changed.";
    if (!isPast(saved.valid_from)) return `Saved. It takes over on ${day(saved.valid_from)}.`;
    if (isPast(saved.valid_to)) return `Saved as how things were until ${day(saved.valid_to)}. What came later stands.`;
    return "Saved. The earlier words stay true of the past.";
  }
  const option = (value, ...label) =>
    h("label", h("input", { type: "radio", name: "how", value, checked: value === "changed" }), label);
  editor(
    {
      title: "Edit this fact",
      label: "Fact",
      rows: 3,
      draft: route,
      original: fact,
      latest: () => find(route, { space }),
      save,
    },
    isPast(fact.valid_from) &&
      h(
        "fieldset",
        h("legend", "What happened?"),
        h(
          "div.actions",
          option("changed", "It changed on"),
          dateInput({ name: "on", value: isoDay(), "aria-label": "Day of the change" }),
        ),
        option("wrong", "It was always wrong"),
      ),
  );
}

function end(fact, space) {
  async function submit({ on }) {
    const body = { revision: fact.revision, at: chosenTime(on, fact) };
    const { valid_to } = await send("POST", path`facts/${fact.id}/retire`, { space }, body);
    toast(isPast(valid_to) || !on ? "Done. The assistant no longer takes it as true." : `It ends on ${day(valid_to)}.`);
    refresh();
  }
  dialog(
    { title: "End this fact?", verb: "End it", submit },
    h("blockquote", h("p.text", clip(fact.text))),
    isPast(fact.valid_from) &&
      field("It stopped being true on", dateInput({ name: "on", value: isoDay(), required: true })),
    h("p.quiet", "Its timeline is kept, for questions about the past. To remove it altogether, use Forget."),
  );
}

async function pin({ id, text, revision, pinned, project_id, agent_id }) {
  await send("PATCH", path`facts/${id}`, {}, { text, revision, pinned: !pinned });
  refresh();
  if (pinned) return toast("Unpinned.");
  const { hits } = await send("POST", "context", { project_id, agent_id }, { query: "" });
  const where = [project_id && ` in project ${project_id}`, agent_id && ` for agent ${agent_id}`]
    .filter(Boolean)
    .join("");
  if (hits.some((hit) => hit.id === id)) toast(`Pinned. The assistant gets it with every message${where}.`);
  else toast("Pinned, but there is no room for it in every message. Unpin or shorten some others.", true);
}

function forgetting(hit, space) {
  async function submit() {
    const { facts, messages, thread_ids, remains } = await send("DELETE", path`memories/${hit.id}`, { space });
    drafts.delete(path`facts/${hit.id}`);
    const gone = facts ? `Forgot ${count(facts, "fact")}.` : "Forgotten.";
    const cut = messages ? [`The words were removed from ${count(messages, "message")}.`] : [];
    const left = thread_ids.length
      ? [`The chat history of ${count(thread_ids.length, "conversation")} may still show it.`]
      : [];
    const withoutIds = remains.map((sentence) => sentence.replace(/, as [\da-f]+-\d+/, ""));
    toast([gone, ...cut, ...left, ...withoutIds].join(" "));
    goBack("memories", { space });
  }
  const ask = () =>
    dialog(
      { title: "Forget this for good?", verb: "Forget for good", kind: "danger", submit },
      h("blockquote", h("p.text", clip(hit.text))),
      h("p.quiet", "Its history, the words that it came from and all that was drawn from it go too. There is no undo."),
      space && h("p.notice", `It goes for every member of ${space}.`),
    );
  return button("Forget", ask, "danger");
}
