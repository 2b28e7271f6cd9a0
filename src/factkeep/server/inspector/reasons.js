// Why a search hit ranked where it did, in the reader's words.

import { h } from "./dom.js";

// Each plain reason, and the keys of `Hit.reasons` that add up to it.
const PLAIN = {
  "Similar meaning": ["meaning", "whole meaning", "meaning nearby", "session meaning", "session subject"],
  "Has your words": [
    "keywords",
    "keywords, for advice",
    "keywords, for a task",
    "keywords together, for an overview",
    "phrase",
    "sole holder of the words",
    "identifier",
  ],
  "Answers a similar question": ["answers a like question"],
  "From the person you named": ["speaker named"],
  "Said by the assistant": ["assistant's reply", "reply asked for"],
  "From around that date": ["date", "near the date", "tells of the date"],
  "About the past, as you asked": ["old, and asked for"],
  "Said first, or on its own": ["opens the session"],
  "Is long": ["length"],
  "Is only a question": ["question", "ends in a question", "a question, for advice", "asks the same"],
  "Lacks the detail you asked for": ["no name, though asked", "no time, though asked", "no number, though asked"],
  "Useful for a task": ["a fact, for advice", "a taste, for a task", "an instruction, for a task"],
  "Is specific": ["rare word", "names"],
  "Is not personal": ["impersonal"],
  "Linked to a better match": ["linked"],
  "A related fact fits better": ["another fact matches better"],
  "Moved by a second ranking": ["reranker"],
};
const BY_KEY = new Map(Object.entries(PLAIN).flatMap(([plain, keys]) => keys.map((key) => [key, plain])));
const SHOWN = 2;
const FULL_BAR = 12;

/** The strongest reasons, and the rest on request. */
export function reasons(hit) {
  const groups = Map.groupBy(Object.entries(hit.reasons), ([key]) => BY_KEY.get(key) ?? "Other signs");
  const bars = [...groups]
    .map(([name, parts]) => [name, parts.reduce((sum, [, value]) => sum + value, 0)])
    .filter(([, value]) => Math.abs(value) >= 0.05)
    .sort(([, a], [, b]) => Math.abs(b) - Math.abs(a))
    .map(([name, value]) =>
      h(
        "div.reason",
        h("span", name),
        h(value < 0 ? "i.against" : "i", { style: { width: `${100 * Math.min(Math.abs(value) / FULL_BAR, 1)}%` } }),
        h("span", `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(1)}`),
      ),
    );
  const rest = bars.slice(SHOWN);
  return h(
    "div.reasons",
    bars.slice(0, SHOWN),
    rest.length > 0 && h("details", h("summary", `${rest.length} more`), rest),
  );
}
