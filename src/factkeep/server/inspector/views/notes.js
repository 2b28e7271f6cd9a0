// The core blocks, and the list of notes.

import { get, path, send } from "../api.js";
import { button, chip, dialog, field, filters, heading, paged, textarea } from "../controls.js";
import { h } from "../dom.js";
import { editor } from "../editor.js";
import { day } from "../format.js";
import { go, link } from "../routes.js";
import { meta } from "../rows.js";
import { canWrite, scopeName, spaceChoice } from "../scope.js";

export default async function notes({ space }, me) {
  const row = (note) =>
    h(
      "li.bar",
      h("a.text", { href: link("note", { path: note.path, space }) }, note.path),
      meta(`changed ${day(note.at)}`),
    );
  const [blocks, list] = await Promise.all([
    get("blocks", { space }),
    paged((page) => get("notes", { ...page, space }), row, "No notes yet."),
  ]);
  const [writable, spaces] = [canWrite(me, space), spaceChoice(me, space)];
  return [
    heading(
      "Blocks and notes",
      `The assistant always sees the blocks${space ? " when it works in this space" : ""}, and finds notes by searching.`,
      spaces && filters(spaces),
      writable && button("New note", () => create(space)),
    ),
    h(
      "div.tiles",
      blocks.map((one) => block(one, space, writable)),
    ),
    h("h2", "Notes"),
    list,
  ];
}

function block(original, space, writable) {
  const { label, text, description, limit, read_only } = original;
  const save = ({ text }, revision) =>
    send("PUT", path`blocks/${label}`, { space }, { text, revision }).then(() => "Saved.");
  const latest = async () => (await get("blocks", { space })).find((one) => one.label === label) ?? null;
  const draft = link("block", { label, space });
  const edit = () => editor({ title: `Edit ${label}`, rows: 12, draft, original, latest, save, merge: true });
  return h(
    "section.card",
    { "aria-label": label },
    h("div.bar", h("h2", label), writable && Object.assign(button("Edit", edit), { id: `edit ${label}` })),
    meta(
      description && `described to the assistant as “${description}”`,
      `${[...text].length.toLocaleString()} of ${limit.toLocaleString()} characters`,
      read_only && chip("the assistant cannot change it"),
    ),
    text ? h("p.text.scrolls", { tabindex: 0 }, text) : h("p.quiet", "Empty."),
  );
}

function create(space) {
  async function submit({ name, text }) {
    const parts = name.split("/").map((part) => part.trim());
    if (parts.some((part) => /^\.*$/.test(part) || part.includes("\\"))) {
      throw new Error("Give a name such as Shopping, or a folder and a name such as Projects/Porto.");
    }
    const file = parts.join("/").replace(/(\.md)?$/i, (ending) => ending || ".md");
    const taken = new Error("There is a note with this name already. Choose another name.");
    const saved = await send("PUT", path`notes/${file}`, { space }, { text }).catch((error) =>
      Promise.reject(error.status === 409 ? taken : error),
    );
    go("note", { path: saved.path, space });
  }
  dialog(
    { title: "New note", verb: "Save", submit, draft: link("new-note", { space }) },
    field(
      "Name",
      h("input", { name: "name", required: true, maxlength: 250, placeholder: "Shopping, or Projects/Porto" }),
    ),
    field("Text", textarea("", { rows: 10 })),
    h("p.quiet", `It will be kept in ${scopeName({ space })}.`),
  );
}
