// The core blocks, and the list of notes.

import { get, path, send } from "../api.js";
import { button, chip, dialog, field, heading, paged, textarea, toast } from "../controls.js";
import { h } from "../dom.js";
import { clip, day } from "../format.js";
import { go, link, refresh } from "../routes.js";
import { meta } from "../rows.js";

export default async function notes() {
  const [blocks, list] = await Promise.all([get("blocks"), paged((page) => get("notes", page), row, "No notes yet.")]);
  return [
    heading("Blocks and notes", "Blocks are in every prompt. Notes are found by search.", button("New note", create)),
    h("div.tiles", blocks.map(block)),
    h("h2", "Notes"),
    list,
  ];
}

function block({ label, text, description, limit, read_only, revision }) {
  async function submit({ text }) {
    await send("PUT", path`blocks/${label}`, {}, { text, revision });
    toast("Saved.");
    refresh();
  }
  const edit = () =>
    dialog({ title: `Edit ${label}`, verb: "Save", submit }, field("Text", textarea(text, { rows: 12 })));
  return h(
    "section.card",
    { "aria-label": label },
    h("div.bar", h("h2", label), button("Edit", edit)),
    meta(
      description,
      `${[...text].length.toLocaleString()} of ${limit.toLocaleString()} characters`,
      read_only && chip("read-only for the agent"),
    ),
    text ? h("p.text", clip(text, 1000)) : h("p.quiet", "Empty."),
  );
}

const row = (note) =>
  h("li.bar", h("a.text", { href: link("note", { path: note.path }) }, note.path), meta(`changed ${day(note.at)}`));

function create() {
  async function submit({ name, text }) {
    go("note", { path: (await send("PUT", path`notes/${name}`, {}, { text })).path });
  }
  dialog(
    { title: "New note", verb: "Save", submit },
    field("Path", h("input", { name: "name", required: true, placeholder: "Projects/Porto.md" })),
    field("Text", textarea("", { rows: 10 })),
  );
}
