// How a fact, a hit and a quote look wherever they are listed.

import { chip } from "./controls.js";
import { h } from "./dom.js";
import { clip, day, isPast } from "./format.js";
import { link } from "./routes.js";

export const meta = (...parts) =>
  h(
    "div.meta",
    parts
      .flat()
      .filter(Boolean)
      .map((part) => h("span", part)),
  );

export const memoryLink = (text, parameters) => h("a.text", { href: link("memory", parameters) }, clip(text));

export const ending = ({ valid_to }) =>
  valid_to && chip(`${isPast(valid_to) ? "ended" : "ends"} ${day(valid_to)}`, "warm");

export const factChips = (fact) => [
  fact.pinned && chip("pinned", "accent"),
  fact.archived && chip("archived"),
  ending(fact),
  fact.category && chip(fact.category),
  fact.project_id && chip(`project ${fact.project_id}`),
  fact.agent_id && chip(`agent ${fact.agent_id}`),
];

/** `context` is the `as_of` and `space` that the link keeps. */
export const factRow = (fact, context) =>
  h(
    "li.bar.fact",
    memoryLink(fact.text, { id: fact.id, ...context }),
    meta(factChips(fact), `since ${day(fact.valid_from)}`),
  );

export const quote = ({ quote, at, thread_id }) =>
  h(
    "blockquote",
    h("p.text", clip(quote, 2000)),
    meta(`said ${day(at)}`, thread_id && `thread ${clip(thread_id, 40)}`),
  );
