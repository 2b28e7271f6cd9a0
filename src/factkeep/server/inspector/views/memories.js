// What is stored, filtered by scope, kind and category, and search with each hit's reasons.

import { get, send } from "../api.js";
import { asOf, button, dialog, field, filters, heading, paged, select, textarea, toast } from "../controls.js";
import { h } from "../dom.js";
import { day, endOf } from "../format.js";
import { reasons } from "../reasons.js";
import { go, link } from "../routes.js";
import { hitMeta, hitRow, memoryLink } from "../rows.js";
import { canWrite, choice, labelsIn, named, placeChoices, scopeName, spaceChoice } from "../scope.js";

// With the default embedder, about 1 in 100 strings of random letters scores this much against everyday statements.
const MATCH_BY_MEANING = 0.45;
const MATCH_WITH_WORDS = 0.15;
// Asked for beyond a page, to take the place of the hits that are no match.
const SPARE_HITS = 50;
const KINDS = [
  ["fact", "All facts"],
  ["semantic", "Lasting facts"],
  ["episode", "Events"],
  ["procedure", "Instructions"],
  ["message", "Messages"],
  ["passage", "Documents"],
];
const STATES = [
  ["pinned", "Pinned"],
  ["archived", "Archived"],
  ["upcoming", "Starts later"],
  ["ended", "No longer true"],
];

export default async function memories(parameters, me) {
  const { q, as_of, space, project_id, agent_id, kind, category, state } = parameters;
  const [scope, searching] = [{ space, project_id, agent_id }, Boolean(q?.trim())];
  const ofFacts = !["message", "passage", "note"].includes(kind);
  const [labels, list] = await Promise.all([
    labelsIn(space),
    (searching ? hits : listed)({ ...parameters, ...(!ofFacts && { category: null, state: null }) }, scope, me),
  ]);
  const about = searching
    ? `The best matches${space ? ` in ${scopeName({ space })}` : ", private or shared"}, and why each ranks there.`
    : `Kept in ${scopeName(scope)}${as_of ? `, as it stood on ${day(as_of)}` : ""}. Newest first.`;
  return [
    heading("Memories", about, canWrite(me, space) && button("Add a fact", () => addFact(scope, me))),
    filters(
      h("input", { type: "search", id: "q", name: "q", value: q, "aria-label": "Search", placeholder: "Search ( / )" }),
      h("button.primary", "Search"),
      h(
        "div.choices",
        spaceChoice(me, space, searching ? "Private and shared" : undefined),
        placeChoices(labels, scope),
        searching
          ? choice("kind", "Kind", "Everything", [...KINDS, ["note", "Notes"]], kind)
          : choice("kind", "Kind", "All facts", KINDS.slice(1), kind === "fact" ? "" : kind),
        ofFacts && choice("category", "Category", "All categories", named(labels.categories), category),
        ofFacts && !searching && choice("state", "State", as_of ? "True then" : "True now", STATES, state),
        asOf(as_of),
      ),
    ),
    list,
  ];
}

function listed({ as_of, kind, category, state }, scope, me) {
  const filtered = as_of || kind || category || state || scope.project_id || scope.agent_id;
  return paged(
    (page) => get("browse/items", { ...page, ...scope, kind, category, state, as_of: endOf(as_of) }),
    (hit) => hitRow(hit, me, { as_of }),
    filtered
      ? h(
          "p.empty",
          "Nothing fits these filters. ",
          h("a", { href: link("memories", { space: scope.space }) }, "Clear them"),
        )
      : `No facts yet in ${scopeName(scope)}.${canWrite(me, scope.space) ? " Chat with your agent, or add one." : ""}`,
  );
}

const isMatch = ({ score, reasons }) => score >= (reasons.keywords ? MATCH_WITH_WORDS : MATCH_BY_MEANING);

async function hits(parameters, scope, me) {
  const { q: query, as_of, kind, category } = parameters;
  const weakToo = parameters.weak === query;
  async function load({ offset, limit }) {
    const page = { offset, limit: Math.min(limit + SPARE_HITS, 1000) };
    const found = await send("POST", "search", scope, {
      query,
      kind,
      category,
      archived: true,
      as_of: endOf(as_of),
      ...page,
    });
    return found.filter((hit) => weakToo || isMatch(hit)).slice(0, limit);
  }
  const row = (hit) =>
    h(
      "li.hit",
      h("span.score", { title: "How well it matches, from 0 to 1", "data-weak": !isMatch(hit) }, hit.score.toFixed(2)),
      h("div", memoryLink(hit.text, { id: hit.id, space: hit.space, as_of }), hitMeta(hit, me)),
      reasons(hit),
    );
  return [
    await paged(load, row, "Nothing matches."),
    !weakToo &&
      h("a.aside", { href: link("memories", { ...parameters, weak: query }) }, "Show loosely related memories"),
  ];
}

export function addFact(scope, me) {
  if (me.consent === "off" && !scope.space) {
    return toast("Remembering is turned off. Turn it on under Review, and then add the fact.", true);
  }
  async function submit({ text, kind }) {
    const { id } = await send("POST", "facts", scope, { text, kind });
    toast(`Saved in ${scopeName(scope)}.`);
    go("memory", { id, space: scope.space });
  }
  const kinds = [
    ["semantic", "Something that is true"],
    ["episode", "Something that happened"],
    ...(scope.space ? [] : [["procedure", "An instruction that the assistant should always follow"]]),
  ];
  dialog(
    { title: "Add a fact", verb: "Remember", submit, draft: link("new-fact", scope) },
    field("Fact", textarea("", { required: true })),
    field("It is", select({ name: "kind" }, kinds)),
    h("p.quiet", `It will be kept in ${scopeName(scope)}.${scope.space ? " Every member can read it." : ""}`),
  );
}
