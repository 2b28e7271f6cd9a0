// Jobs, token cost, the audit trail and the export.

import { find, get, path, request, send } from "../api.js";
import { button, chip, heading, paged, toast } from "../controls.js";
import { h } from "../dom.js";
import { count, moment } from "../format.js";
import { refresh } from "../routes.js";
import { memoryLink, meta } from "../rows.js";

export default async function activity() {
  const [s, trail] = await Promise.all([get("status"), paged((page) => get("audit", page), row, "Nothing yet.")]);
  return [
    heading(
      "Activity",
      "Background jobs, what they cost, and every change.",
      button("Export", download),
      button("Run jobs now", flush, "primary"),
    ),
    h(
      "div.tiles",
      tile("Facts", s.facts, `${count(s.messages, "message")} stored`),
      tile("Queued", s.queued, `${s.failed.toLocaleString()} failed, ${s.unembedded.toLocaleString()} to embed`),
      tile("Model calls", s.calls, `${count(s.refused, "proposal")} refused`),
      tile(
        "Tokens",
        s.input_tokens + s.output_tokens,
        `${s.input_tokens.toLocaleString()} in, ${s.output_tokens.toLocaleString()} out`,
      ),
    ),
    s.last_error && h("p.notice", `Last error: ${s.last_error}`),
    h("h2", "Audit trail"),
    trail,
  ];
}

const tile = (name, figure, detail) =>
  h(
    "section.card",
    { "aria-label": name },
    h("div.quiet", name),
    h("div.figure", figure.toLocaleString()),
    meta(detail),
  );

async function row({ at, actor, action, subject, why }) {
  const text = await words(action, subject, at);
  return h(
    "li",
    text && memoryLink(text, { id: subject }),
    meta(chip(action), !text && subject, `by ${actor}`, moment(at), why),
  );
}

/** What the event wrote, which a later one may have changed. */
async function words(action, id, at) {
  if (["reply", "approve"].includes(action)) return (await find(path`memories/${id}`))?.text;
  if (!["add", "update", "retire"].includes(action)) return null;
  return (await find(path`facts/${id}/history`))?.findLast((version) => version.created_at === at)?.text;
}

async function flush() {
  await send("POST", "flush").finally(refresh);
  toast("Done.");
}

async function download() {
  const href = URL.createObjectURL(await (await request("GET", "export")).blob());
  h("a", { href, download: "factkeep.jsonl" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
