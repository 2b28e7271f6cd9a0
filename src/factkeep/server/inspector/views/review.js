// What waits for the user's word, and how much they want to be asked.

import { get, path, send } from "../api.js";
import { button, chip, dialog, field, form, heading, paged, textarea, toast } from "../controls.js";
import { h } from "../dom.js";
import { clip, count } from "../format.js";
import { refresh } from "../routes.js";
import { memoryLink, meta, quote } from "../rows.js";

const POLICIES = {
  automatic: "Remember without asking",
  ask_sensitive: "Ask about sensitive things",
  ask_always: "Ask about everything",
  off: "Remember nothing",
};

export default async function review(_, me) {
  const items = await get("review");
  const options = Object.entries(POLICIES).map(([value, text]) =>
    h("option", { value, selected: value === me.consent }, text),
  );
  const consent = form(
    (fields) => send("PUT", "consent", {}, fields).then(() => toast("Saved. It applies from now on.")),
    h("div.actions", h("select", { name: "policy", "aria-label": "Consent" }, options), h("button", "Set")),
  );
  return [
    heading("Review", `${count(items.length, "memory waits", "memories wait")} for your word.`, consent),
    await paged(({ offset, limit }) => items.slice(offset, offset + limit), row, "Nothing to review."),
  ];
}

function row({ id, fact, proposed, why }) {
  async function decide(verb, done, body) {
    await send("POST", path`review/${id}/${verb}`, {}, body);
    toast(done);
    refresh();
  }
  const reword = () =>
    dialog(
      { title: "Approve in your own words", verb: "Save", submit: (body) => decide("approve", "Approved.", body) },
      field("Fact", textarea(proposed.text, { required: true })),
    );
  return h(
    "li",
    meta(chip(proposed.retired ? "end a fact" : fact ? "change" : "new fact", "warm"), why),
    fact && h("p.quiet", "Now: ", memoryLink(fact.text, { id: fact.id })),
    h("p.text", proposed.retired ? "This is no longer true." : clip(proposed.text, 2000)),
    proposed.evidence.map(quote),
    h(
      "div.actions",
      button("Approve", () => decide("approve", "Approved."), "primary"),
      button("Reword", reword),
      button("Reject", () => decide("reject", "Rejected."), "danger"),
    ),
  );
}
