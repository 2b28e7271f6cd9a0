// One note, as the text of its file.

import { get, path, send } from "../api.js";
import { button, dialog, field, heading, textarea, toast } from "../controls.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { go, refresh } from "../routes.js";

export default async function note({ path: name, space }) {
  const route = path`notes/${name}`;
  const { text, revision, at, author, writer } = await get(route, { space });

  async function save(edited) {
    // A text area has only \n, and an edit should not change every line of a file from Windows.
    const kept = text.includes("\r\n") ? edited.text.replace(/\r?\n/g, "\r\n") : edited.text;
    await send("PUT", route, { space }, { text: kept, revision });
    toast("Saved.");
    refresh();
  }
  async function remove() {
    await send("DELETE", route, { space, revision });
    toast("Deleted.");
    go("notes");
  }
  const edit = () =>
    dialog({ title: "Edit this note", verb: "Save", submit: save }, field("Text", textarea(text, { rows: 16 })));
  const ask = () =>
    dialog(
      { title: "Delete this note?", verb: "Delete the note", kind: "danger", submit: remove },
      h("p.quiet", "Its history is kept."),
    );
  return [
    heading(
      name,
      `Changed ${moment(at)} by ${author} (${writer}).`,
      button("Edit", edit),
      button("Delete", ask, "danger"),
    ),
    h("pre.card", text),
  ];
}
