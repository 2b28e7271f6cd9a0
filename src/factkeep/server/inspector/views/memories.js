// The facts that are true now or were on some day, and search with each hit's reasons.

import { get, send } from "../api.js";
import { asOf, button, chip, dialog, empty, field, filters, heading, paged, textarea } from "../controls.js";
import { h } from "../dom.js";
import { day, endOf } from "../format.js";
import { go } from "../routes.js";
import { ending, factRow, memoryLink, meta } from "../rows.js";

const HITS = 20;

export default async function memories({ q, as_of, space }, me) {
  const spaces = Object.keys(me.spaces).map((name) => h("option", { value: name, selected: name === space }, name));
  const when = as_of ? `on ${day(endOf(as_of))}` : "now";
  return [
    heading(
      "Memories",
      q ? "Best first, with what moved each one up or down." : `What is true ${when}, newest first.`,
      button("Add a fact", () => add(space)),
    ),
    filters(
      h("input", { type: "search", id: "q", name: "q", value: q, "aria-label": "Search", placeholder: "Search ( / )" }),
      spaces.length > 0 &&
        h("select", { name: "space", "aria-label": "Space" }, h("option", { value: "" }, "Own"), spaces),
      asOf(as_of),
      h("button.primary", "Search"),
    ),
    await (q ? hits(q, as_of, space) : facts(as_of, space, me)),
  ];
}

const facts = (as_of, space, me) =>
  paged(
    (page) => get("facts", { ...page, space, as_of: endOf(as_of), newest_first: true }),
    (fact) => factRow(fact, { as_of, space }),
    as_of
      ? "No fact was true on that day."
      : `No facts yet for ${space ?? me.user_id}. Chat with your agent, or add one.`,
  );

async function hits(query, as_of, space) {
  const found = await send("POST", "search", { space }, { query, limit: HITS, as_of: endOf(as_of) });
  if (!found.length) return empty("Nothing matches.");
  const largest = Math.max(...found.flatMap((hit) => Object.values(hit.reasons).map(Math.abs)));
  return h(
    "ul.rows",
    found.map((hit) =>
      h(
        "li.hit",
        h("span.score", { title: "Score, from 0 to 1", "data-weak": hit.score < 0.3 }, hit.score.toFixed(2)),
        h(
          "div",
          memoryLink(hit.text, { id: hit.id, space: hit.space, as_of }),
          meta(chip(hit.kind), hit.author, day(hit.at), ending(hit), hit.space && chip(hit.space, "accent")),
        ),
        reasons(hit, largest),
      ),
    ),
  );
}

/** The three strongest signals, and the rest on request. */
function reasons(hit, largest) {
  const bars = Object.entries(hit.reasons)
    .sort(([, a], [, b]) => Math.abs(b) - Math.abs(a))
    .map(([name, value]) =>
      h(
        "div.reason",
        h("span", name),
        h(value < 0 ? "i.against" : "i", { style: { width: `${(100 * Math.abs(value)) / largest}%` } }),
        h("span", `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(1)}`),
      ),
    );
  const rest = bars.slice(3);
  return h("div.reasons", bars.slice(0, 3), rest.length > 0 && h("details", h("summary", `${rest.length} more`), rest));
}

function add(space) {
  const submit = async ({ text }) => go("memory", { id: (await send("POST", "facts", { space }, { text })).id, space });
  dialog({ title: "Add a fact", verb: "Remember", submit }, field("Fact", textarea("", { required: true })));
}
