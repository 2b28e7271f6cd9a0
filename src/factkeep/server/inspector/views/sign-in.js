// Asks for a key, and says why if the last one was refused.

import { get, setKey, signOut } from "../api.js";
import { drafts, field, form, heading } from "../controls.js";
import { h } from "../dom.js";
import { refresh } from "../routes.js";

const REFUSED =
  "The server does not accept your key. It may be incomplete or withdrawn, or the server has restarted since it " +
  "printed your link. Use its newest link, or ask whoever runs it for a key.";

export default function signIn({ refused = false } = {}) {
  async function submit({ key }) {
    // People paste the whole link as often as the key.
    setKey(key.trim().replace(/^http.*#key=/, ""));
    try {
      await get("me");
    } catch (error) {
      signOut();
      throw error.status === 401 ? new Error("The server has no such key. Check that you copied all of it.") : error;
    }
    refresh();
  }
  const key = h("input", { type: "password", name: "key", required: true, autocomplete: "off" });
  return h(
    "div.card.sign-in",
    heading("Open your memory", !refused && "Follow the link that the server printed, or enter your key."),
    refused && h("p.notice", REFUSED, drafts.size > 0 && " What you typed is kept in this tab."),
    form(submit, field("API key", key), h("div.actions", h("button.primary", "Open"))),
  );
}
