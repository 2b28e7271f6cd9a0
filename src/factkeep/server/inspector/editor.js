// A dialog that edits a text which somebody else, or the agent, may change meanwhile.

import { send } from "./api.js";
import { dialog, field, fill, isStale, textarea, toast } from "./controls.js";
import { h } from "./dom.js";
import { refresh } from "./routes.js";

const NOTICES = {
  gone: "This was removed elsewhere while you were editing. Save again to keep your text as a new one.",
  clash: "This was changed elsewhere while you were editing, to the text above. Save again to replace that with yours.",
  both:
    "The same lines were changed elsewhere while you were editing, to the text above. Your text now has both " +
    "wordings. Keep what you want, and save again.",
};

/**
 * Edits `original`, which has `text` and `revision`. `save(fields, revision)` stores it and gives a sentence for the
 * reader, and the revision is 0 if the original is gone. `latest()` reads it again, or gives null. With `merge`, two
 * edits to different lines are both kept.
 */
export function editor({ title, label = "Text", rows, draft, original, latest, save, merge = false }, ...children) {
  const theirs = h("div.theirs", { hidden: true });

  async function submit(fields, form) {
    try {
      toast(await save(fields, Number(fields.revision)));
      return refresh();
    } catch (error) {
      if (!isStale(error)) throw error;
    }
    const now = await latest();
    const joined = now && merge ? await merged(fields.base, form.elements.text.value, now.text) : null;
    fill(form, { base: now?.text ?? "", revision: now?.revision ?? 0, ...(joined && { text: joined.text }) });
    if (joined?.clean) {
      await save({ ...fields, text: joined.text }, now.revision);
      toast("Saved, together with a change that was made elsewhere meanwhile.");
      return refresh();
    }
    theirs.hidden = !now;
    theirs.replaceChildren(
      h("span", now?.valid_to ? "Saved elsewhere, with an end date" : "Saved elsewhere"),
      h("p.text", { tabindex: 0 }, now?.text),
    );
    refresh();
    throw new Error(NOTICES[joined ? "both" : now ? "clash" : "gone"]);
  }

  // What the typing started from is part of the draft, so an old draft never overwrites a newer text unseen.
  dialog(
    { title, verb: "Save", submit, draft },
    h("input", { type: "hidden", name: "base", value: original.text }),
    h("input", { type: "hidden", name: "revision", value: original.revision }),
    field(label, textarea(original.text, { rows, required: !merge })),
    children,
    theirs,
  );
}

/** Null if the texts are too long to merge. */
async function merged(...texts) {
  const [base, mine, theirs] = texts.map((text) => text.replaceAll("\r\n", "\n"));
  const tooLong = (error) => ([413, 422].includes(error.status) ? null : Promise.reject(error));
  return send("POST", "merge", {}, { base, mine, theirs }).catch(tooLong);
}
