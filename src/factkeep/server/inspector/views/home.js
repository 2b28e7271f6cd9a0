// The first page: the user's profile, their recent conversations, and what the model would be given for a message.

import { get, send } from "../api.js";
import { button, filters, heading, paged } from "../controls.js";
import { h } from "../dom.js";
import { clip, count, moment } from "../format.js";
import { link } from "../routes.js";
import { factRow, meta, speaker } from "../rows.js";
import { labelsIn, placeChoices, spaceChoice } from "../scope.js";
import { addFact } from "./memories.js";

const RECENT_THREADS = 5;
const PARTS = {
  blocks: "Blocks",
  vault: "The outline of your notes",
  profile: "Profile",
  recalled: "Recalled for this message",
};

export default async function home({ message, space, project_id, agent_id }, me) {
  const scope = { space, project_id, agent_id };
  const [profile, threads, labels, waiting, prompt] = await Promise.all([
    get("profile"),
    paged(
      (page) => get("browse/threads", page),
      (one) => thread(one, me),
      "No conversations yet.",
      { first: RECENT_THREADS },
    ),
    labelsIn(),
    get("review"),
    message && send("POST", "prompt", scope, { message }),
  ]);
  const facts = await paged(
    ({ offset, limit }) => profile.toSorted((a, b) => b.pinned - a.pinned).slice(offset, offset + limit),
    (fact) => factRow(fact),
    "The profile is empty. Chat with your agent, or add a fact.",
    { name: "profile", first: 10 },
  );
  return [
    heading(
      "Profile",
      `What the assistant knows about ${speaker("user", me)} before any message is sent.`,
      h("a.button", { href: link("memories") }, "All memories"),
      button("Add a fact", () => addFact({}, me)),
    ),
    waiting.length > 0 &&
      h(
        "a.notice",
        { href: link("review") },
        `${count(waiting.length, "memory waits", "memories wait")} for your review.`,
      ),
    h(
      "div.split",
      h("section", facts, h("h2", "Recent conversations"), threads),
      h(
        "section.card",
        { "aria-label": "Try a message" },
        h("h2", "Try a message"),
        h("p.quiet", "See what memory would give the model. Nothing is sent to it, and nothing is saved."),
        filters(
          h("input", {
            type: "search",
            id: "message",
            name: "message",
            value: message,
            "aria-label": "Message",
            placeholder: "Book a table for tonight",
          }),
          h("button.primary", { id: "try" }, "Show"),
          h("div.choices", spaceChoice(me, space, "No shared space"), placeChoices(labels, scope)),
        ),
        prompt && given(prompt),
      ),
    ),
  ];
}

function thread({ thread_id, at, messages, digest }, me) {
  const opening = digest.find((hit) => hit.kind === "message") ?? digest[0];
  const line = (hit) =>
    h(
      "li",
      h("span.quiet", hit.kind === "fact" ? "remembered" : speaker(hit.author, me)),
      h("a.text", { href: link("memory", { id: hit.id }) }, clip(hit.text, 160)),
    );
  return h(
    "li",
    h("a.text.title", { href: link("thread", { id: thread_id }) }, clip(opening?.text ?? "A short conversation", 120)),
    meta(moment(at), count(messages, "message")),
    h("ul.digest", digest.filter((hit) => hit !== opening).map(line)),
  );
}

function given({ parts }) {
  const fromMemory = parts.filter(({ name, text }) => text && name !== "messages").reverse();
  // What depends on the message comes first here, though it comes last in the prompt.
  const part = ({ name, text, tokens }) =>
    h(
      "details.part",
      { open: true },
      h("summary", `${PARTS[name] ?? name} · ${count(tokens, "token")}`),
      h("pre", text),
    );
  const recalled = fromMemory.some(({ name }) => name === "recalled");
  return [
    fromMemory.map(part),
    !recalled && h("p.quiet", `Nothing ${fromMemory.length ? "more " : ""}is recalled for this message.`),
  ];
}
