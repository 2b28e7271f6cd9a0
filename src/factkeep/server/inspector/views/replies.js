// Each reply of the assistant's, with the memories that went into it.

import { get, path } from "../api.js";
import { chip, heading, paged } from "../controls.js";
import { h } from "../dom.js";
import { clip, count, moment } from "../format.js";
import { memoryLink, meta } from "../rows.js";

const OPEN_AT_FIRST = 3;

export default async function replies() {
  return [
    heading("Replies", "What the assistant said, and the memories that it was given."),
    await paged(load, row, "No replies yet."),
  ];
}

const hitsById = async (id) => new Map((await get("memories", { id })).map((hit) => [hit.id, hit]));

async function load(page) {
  const events = await get("replies", page);
  const hits = await hitsById(events.map((event) => event.subject));
  return events.map((event) => ({ ...event, reply: hits.get(event.subject) }));
}

function row({ subject, at, thread_id, used, reply }, position) {
  const list = h("ul.used");
  async function ontoggle() {
    const failed = (error) => [h("li.error", error.message)];
    const sources = (hits) => Promise.all(used.map((id) => source(hits.get(id), at)));
    if (this.open) list.replaceChildren(...(await hitsById(used).then(sources).catch(failed)));
  }
  return h(
    "li",
    reply?.text ? memoryLink(reply.text, { id: subject }) : h("p.quiet", "These words are no longer recalled."),
    meta(moment(at), thread_id && `thread ${clip(thread_id, 40)}`, !used.length && "no memories recorded"),
    used.length > 0 &&
      h(
        "details",
        { ontoggle, open: position < OPEN_AT_FIRST },
        h("summary", count(used.length, "memory", "memories")),
        list,
      ),
  );
}

/** A fact is shown in the words that it had at the time of the reply. */
async function source(hit, at) {
  if (!hit?.text) return h("li.quiet", "Forgotten or superseded since.");
  const history = hit.kind === "fact" ? await get(path`facts/${hit.id}/history`) : [];
  const then = history.findLast((v) => [v.created_at, v.valid_from].every((time) => new Date(time) <= new Date(at)));
  const text = then?.text ?? hit.text;
  return h("li", chip(hit.kind), memoryLink(text, { id: hit.id }), text !== hit.text && chip("changed since", "warm"));
}
