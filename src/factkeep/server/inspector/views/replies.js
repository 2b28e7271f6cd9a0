// Each reply of the assistant's, with the memories that went into it.

import { find, get, path } from "../api.js";
import { chip, heading, paged } from "../controls.js";
import { h } from "../dom.js";
import { clip, count, moment } from "../format.js";
import { memoryLink, meta } from "../rows.js";

const OPEN_AT_FIRST = 3;

export default async function replies() {
  return [
    heading("Replies", "What the assistant said, and the memories that it was given."),
    await paged((page) => get("replies", page), row, "No replies yet."),
  ];
}

async function row({ subject, at, thread_id, used }, position) {
  const reply = await find(path`memories/${subject}`);
  const list = h("ul.used");
  async function ontoggle() {
    const failed = (error) => [h("li.error", error.message)];
    if (this.open) list.replaceChildren(...(await Promise.all(used.map((id) => source(id, at))).catch(failed)));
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
async function source(id, at) {
  const hit = await find(path`memories/${id}`);
  if (!hit?.text) return h("li.quiet", "Forgotten or superseded since.");
  const history = hit.kind === "fact" ? await get(path`facts/${id}/history`) : [];
  const then = history.findLast((v) => [v.created_at, v.valid_from].every((time) => new Date(time) <= new Date(at)));
  const text = then?.text ?? hit.text;
  return h("li", chip(hit.kind), memoryLink(text, { id }), text !== hit.text && chip("changed since", "warm"));
}
