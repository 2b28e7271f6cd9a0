// What waits for the user's word, and how much they want to be asked.

import { get, path, send } from "../api.js";
import { button, chip, dateInput, dialog, field, form, heading, paged, select, textarea, toast } from "../controls.js";
import { h } from "../dom.js";
import { count, day, endOf, isPast, isoDay } from "../format.js";
import { factChips, memoryLink, meta, quote, since, toReader } from "../rows.js";

export const POLICIES = new Map([
  ["automatic", "Remember without asking"],
  ["ask_sensitive", "Ask about sensitive things"],
  ["ask_always", "Ask about everything"],
  ["off", "Remember nothing"],
]);

export default async function review(_, me) {
  const items = await get("review");
  const consent = form(
    (fields) => send("PUT", "consent", {}, fields).then(() => toast("Saved. It applies from now on.")),
    h("div.actions", select({ name: "policy", "aria-label": "Consent" }, [...POLICIES], me.consent), h("button", "Set")),
  );
  const waiting = new Set(items.map((item) => item.id));
  const summary = h("span");
  const recount = (decided) => {
    waiting.delete(decided);
    summary.textContent = `${count(waiting.size, "memory waits", "memories wait")} for your word.`;
  };
  recount();
  const load = ({ offset, limit }) => items.slice(offset, offset + limit);
  return [
    heading("Review", summary, consent),
    await paged(load, (item) => card(item, me, recount), "Nothing to review."),
  ];
}

/** A decided card stays where it is, so the next one never slides under the pointer or the keyboard. */
function card({ id, fact, proposed, why }, me, recount) {
  const ends = proposed.retired;
  const outcome = ends ? `Stops being true on ${day(proposed.valid_from)}.` : proposed.text;
  const actions = h(
    "div.actions.decision",
    button("Approve", () => decide("approve"), "primary"),
    button(ends ? "Replace" : "Reword", reword),
    button("Reject", () => decide("reject"), "danger"),
  );
  const element = h(
    "li",
    { tabindex: -1 },
    meta(chip(ends ? "end a fact" : fact ? "change" : "new fact", "warm"), toReader(why, me)),
    fact && h("p.quiet", "Now: ", memoryLink(fact.text, { id: fact.id })),
    h("p.text.proposed", outcome),
    ends
      ? proposed.reason && h("p.quiet", toReader(proposed.reason, me))
      : meta(factChips(proposed), since(proposed.valid_from)),
    proposed.evidence.map(quote),
    actions,
  );

  function close(...result) {
    for (const part of element.children) part.style.height = `${part.offsetHeight}px`;
    actions.replaceChildren(h("p", { role: "status" }, result));
    actions.style.cssText = `min-height: ${actions.style.height}`;
    element.classList.add("decided");
    recount(id);
    // A dialog gives the focus back to its button when it closes, and that button is gone.
    setTimeout(() => element.focus({ preventScroll: true }));
  }

  async function decide(verb, body) {
    let saved;
    try {
      saved = await send("POST", path`review/${id}/${verb}`, {}, body);
    } catch (error) {
      if (error.status !== 404) throw error;
      if (body) throw new Error("This was already decided elsewhere. To keep your words, add them under Memories.");
      return close("This was already decided elsewhere.");
    }
    if (verb === "reject")
      return close(fact ? "Rejected. The fact stays as it is." : "Rejected. It is not remembered.");
    const ended = ends && !body && (isPast(proposed.valid_from) ? "No longer true: " : "It will end: ");
    close("Approved. ", ended || "Remembered: ", memoryLink(saved.text, { id: saved.id }));
  }

  function reword() {
    const shownEnd = !ends && proposed.valid_to ? isoDay(proposed.valid_to) : "";
    function submit({ text, until }) {
      if (ends && text.trim() === proposed.text)
        throw new Error("Those are the old words. To keep them, choose Reject.");
      return decide("approve", {
        text,
        until: until ? (until === shownEnd ? proposed.valid_to : endOf(until)) : false,
      });
    }
    dialog(
      {
        title: ends ? "Say what is true instead" : "Approve in your own words",
        verb: "Save",
        submit,
        draft: path`review/${id}`,
      },
      ends && h("blockquote", h("p.text", proposed.text)),
      field("Fact", textarea(ends ? "" : proposed.text, { required: true })),
      field("True until (leave empty for no end)", dateInput({ name: "until", value: shownEnd })),
      proposed.kind === "procedure" && h("p.quiet", "It will be an instruction that the assistant always follows."),
    );
  }
  return element;
}
