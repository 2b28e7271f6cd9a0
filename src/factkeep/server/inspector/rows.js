// How a fact, a hit and a quote look wherever they are listed.

import { chip } from "./controls.js";
import { h } from "./dom.js";
import { clip, day, isPast } from "./format.js";
import { link } from "./routes.js";

const FACT_KINDS = { episode: "event", procedure: "instruction" };

export const meta = (...parts) =>
  h(
    "div.meta",
    parts
      .flat(Infinity)
      .filter(Boolean)
      .map((part) => h("span", part)),
  );

export const memoryLink = (text, parameters) => h("a.text", { href: link("memory", parameters) }, clip(text));

export const ending = ({ valid_to }) =>
  valid_to && chip(`${isPast(valid_to) ? "ended" : "ends"} ${day(valid_to)}`, "warm");

/** Where something is kept. The user's own general memory has no chip. */
export const scopeChips = ({ space, project_id, agent_id }) => [
  space && chip(`shared in ${space}`, "accent"),
  project_id && chip(`project ${project_id}`),
  agent_id && chip(`agent ${agent_id}`),
];

/** For a fact, one of its versions, or a hit. A pin has no effect in a shared `space`, so it is not shown there. */
export function factChips(fact, space = fact.space) {
  const kind = FACT_KINDS[fact.fact_kind ?? fact.kind];
  return [
    fact.pinned && !space && chip("pinned", "accent"),
    kind && chip(kind),
    fact.archived && chip("archived"),
    ending(fact),
    fact.category && chip(fact.category),
    scopeChips({ ...fact, space }),
  ];
}

export const since = (time) => `${isPast(time) ? "since" : "starts"} ${day(time)}`;

/** `context` is the `as_of` and `space` that the link keeps. */
export const factRow = (fact, context = {}) =>
  h(
    "li.bar.fact",
    memoryLink(fact.text, { id: fact.id, ...context }),
    meta(factChips(fact, context.space), since(fact.valid_from ?? fact.at)),
  );

export const quote = ({ quote, at }) => h("blockquote", h("p.text", clip(quote, 2000)), meta(`said ${day(at)}`));
