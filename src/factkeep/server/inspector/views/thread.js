// One conversation, as long-term memory has it.

import { get } from "../api.js";
import { heading, paged } from "../controls.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { link } from "../routes.js";
import { memoryLink, meta, scopeChips, speaker } from "../rows.js";

export default async function thread({ id }, me) {
  const row = (hit) =>
    h(
      "li",
      { "data-author": hit.author === "assistant" && "assistant" },
      meta(
        h("strong", speaker(hit.author, me)),
        moment(hit.at),
        scopeChips(hit),
        hit.author === "assistant" && h("a", { href: link("replies", { id: hit.id }) }, "Why it said this"),
      ),
      memoryLink(hit.text, { id: hit.id }),
    );
  const load = (page) =>
    id ? get("browse/items", { ...page, kind: "message", thread_id: id, newest_first: false }) : [];
  return [
    heading("A conversation", "As it is remembered. Words that were forgotten or are out of date are left out."),
    await paged(load, row, "Nothing of this conversation is remembered."),
  ];
}
