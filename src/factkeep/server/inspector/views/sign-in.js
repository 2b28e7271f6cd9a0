import { get, setKey } from "../api.js";
import { field, form, heading } from "../controls.js";
import { h } from "../dom.js";
import { refresh } from "../routes.js";

export default function signIn() {
  async function submit({ key }) {
    setKey(key.trim());
    await get("me").catch((e) => Promise.reject(e.status === 401 ? new Error("The server has no such key.") : e));
    refresh();
  }
  const key = h("input", { type: "password", name: "key", required: true, pattern: "[ -~]+", autocomplete: "off" });
  return h(
    "div.card.sign-in",
    heading("Open your memory", "Follow the link that factkeep serve printed, or enter an API key."),
    form(submit, field("API key", key), h("div.actions", h("button.primary", "Open"))),
  );
}
