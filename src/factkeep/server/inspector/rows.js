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
    fact.pinned && !space && !isPast(fact.valid_to) && chip("pinned", "accent"),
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

const SPEAKERS = { assistant: "the assistant", tool: "a tool", document: "a document", note: "a note" };

/** An author's name as the reader would say it. */
export function speaker(author, me) {
  if (["user", me.user_id].includes(author)) return me.operator ? "the user" : "you";
  return Object.hasOwn(SPEAKERS, author) ? SPEAKERS[author] : author;
}

/** The library's reasons speak of "the user", who here is the reader. */
export const toReader = (sentence, me) =>
  me.operator
    ? sentence
    : sentence
        .replace(/\b([Tt])he user (asked|did|has)\b/g, (_, t, verb) => `${t === "T" ? "You" : "you"} ${verb}`)
        .replace(/\b([Yy]ou) has\b/g, "$1 have");

export const hitMeta = (hit, me) =>
  hit.kind === "fact"
    ? meta(factChips(hit), hit.space && `by ${speaker(hit.author, me)}`, since(hit.at))
    : meta(
        factChips(hit),
        hit.metadata.path ? chip(`${hit.metadata.path}`) : `from ${speaker(hit.author, me)}`,
        day(hit.at),
      );

export const hitRow = (hit, me, context) =>
  h("li.bar.fact", memoryLink(hit.text, { id: hit.id, space: hit.space, ...context }), hitMeta(hit, me));

export const quote = ({ quote, at, thread_id }) =>
  h(
    "blockquote",
    h("p.text", clip(quote, 2000)),
    meta(`said ${day(at)}`, thread_id && h("a", { href: link("thread", { id: thread_id }) }, "open the conversation")),
  );
