// One note, as the text of its file.

import { find, get, path, send } from "../api.js";
import { button, dialog, heading, toast } from "../controls.js";
import { h } from "../dom.js";
import { editor } from "../editor.js";
import { moment } from "../format.js";
import { goBack, link } from "../routes.js";
import { meta, scopeChips, speaker } from "../rows.js";
import { canWrite } from "../scope.js";

const WRITERS = { agent: "by the assistant", vault: "in the notes folder", sleeptime: "while tidying up" };

export default async function note({ path: name, space }, me) {
  const route = path`notes/${name}`;
  const original = await get(route, { space });

  async function save({ text, base }, revision) {
    // A text area has only \n, and an edit should not change every line of a file from Windows.
    const kept = base.includes("\r\n") ? text.replace(/\r?\n/g, "\r\n") : text;
    await send("PUT", route, { space }, { text: kept, revision });
    return "Saved.";
  }
  async function remove() {
    await send("DELETE", route, { space, revision: original.revision });
    toast("Deleted.");
    goBack("notes", { space });
  }
  const [draft, latest] = [link("note", { path: name, space }), () => find(route, { space })];
  const edit = () => editor({ title: "Edit this note", rows: 16, draft, original, latest, save, merge: true });
  const ask = () =>
    dialog(
      { title: "Delete this note?", verb: "Delete the note", kind: "danger", submit: remove },
      h("p.quiet", "The assistant will no longer find it. Its earlier versions stay in its history."),
    );
  return [
    heading(
      name,
      `Changed ${moment(original.at)} ${WRITERS[original.writer] ?? `by ${speaker(original.author, me)}`}.`,
      canWrite(me, space) && [button("Edit", edit), button("Delete", ask, "danger")],
    ),
    space && meta(scopeChips({ space })),
    original.text.trim() ? h("pre.card", original.text) : h("p.empty", "This note is empty."),
  ];
}
