// The operator's views, for a service key: the users, their failed jobs, and what they cost.

import { actFor, get, send } from "../api.js";
import { button, chip, empty, filters, heading, paged, toast } from "../controls.js";
import { h } from "../dom.js";
import { clip, count, day, isPast, moment } from "../format.js";
import { HOME, go, link, refresh } from "../routes.js";
import { meta } from "../rows.js";

const CONSENT = { off: "memory off", ask_sensitive: "asks first", ask_always: "asks first" };

export async function users({ find = "" }) {
  const row = (user) =>
    rowOf(
      user.user_id,
      meta(
        user.failed > 0 && chip(`${count(user.failed, "job")} failed`, "warm"),
        CONSENT[user.consent] && chip(CONSENT[user.consent]),
        count(user.facts, "fact"),
        count(user.messages, "message"),
        user.last_active && `last active ${day(user.last_active)}`,
      ),
      openButton(user.user_id),
    );
  const search = { type: "search", id: "find", name: "find", value: find, autocomplete: "off" };
  return [
    heading("Users", "When you open someone’s memory, their audit trail shows it."),
    filters(h("input", { ...search, placeholder: "Any part of an id", "aria-label": "User" }), h("button", "Find")),
    await paged(
      (page) => get("operator/users", { ...page, find }),
      row,
      find ? "No user’s id contains that." : "Nobody has used this memory yet.",
    ),
  ];
}

export async function jobs() {
  const row = (failed) =>
    rowOf(
      failed.user_id ?? `The space “${failed.space}”`,
      [
        h("p.error", clip(failed.error)),
        meta(
          failed.kind === "extract"
            ? `${count(failed.count, "message")} not read for facts`
            : `${count(failed.count, "item")} found only by keywords`,
          count(failed.attempts, "attempt"),
          isPast(failed.next_retry) ? "waiting for a worker" : `next try ${moment(failed.next_retry)}`,
        ),
      ],
      button("Retry", () => retry({ user_id: failed.user_id, space: failed.space })),
      failed.user_id !== null && openButton(failed.user_id),
    );
  const nothing = empty("No jobs have failed.");
  const list = await paged((page) => get("operator/failed-jobs", page), row, nothing);
  return [
    heading(
      "Failed jobs",
      "Nothing is lost: the messages are saved, and each job is tried again by itself.",
      list !== nothing && button("Retry all", retryAll, "primary"),
    ),
    list,
  ];
}

export async function costs() {
  const row = (usage) =>
    rowOf(
      usage.user_id,
      meta(
        count(usage.calls, "model call"),
        `${count(usage.input_tokens, "token")} in`,
        `${usage.output_tokens.toLocaleString()} out`,
      ),
      h("strong", count(usage.input_tokens + usage.output_tokens, "token")),
      openButton(usage.user_id),
    );
  return [
    heading("Cost", "What each user’s memory has cost so far, most first. The agent’s replies are not counted."),
    await paged((page) => get("operator/costs", page), row, "No model has been called yet."),
  ];
}

/** Stands above each view while an operator has a user's memory open. */
export const banner = (userId) =>
  h(
    "p.notice.bar",
    h("span", "You are in the memory of ", h("bdi", userId), ". Whatever you change is changed in their name."),
    h("a", { href: link("users") }, "Back to all users"),
  );

const rowOf = (name, details, ...actions) =>
  h("li.bar.account", { "aria-label": name }, h("div", h("p.text", name), details), h("div.actions", actions));

/** The page acts for a user only once the look is in their audit trail. */
const openButton = (userId) =>
  button("Open", async () => {
    await send("POST", "operator/looks", {}, { user_id: userId });
    actFor(userId);
    go(HOME);
  });

async function retry(whose) {
  const { jobs, failed } = await send("POST", "operator/failed-jobs/retry", {}, whose);
  toast(failed ? `${count(failed, "job")} failed again.` : `${count(jobs, "job")} done.`, failed > 0);
  refresh();
}

/** Every user's jobs could take hours, so they are left to the workers. */
async function retryAll() {
  const { jobs } = await send("POST", "operator/failed-jobs/retry", {}, { wait: false });
  toast(`${count(jobs, "job")} will be tried again in the background.`);
  refresh();
}
