// Tells an operator which nodes the last change has not reached.

import { get } from "../lib/api.js";
import { sleep } from "../lib/clock.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/forms.js";
import { isOperator } from "../lib/session.js";

export const progress = h("div", { class: "progress", role: "status" });
/** The state that holds the last change. */
let latest = "";

/** @param {string} id Such as `filter:ams:r1` or `dns:ns1`. */
function nodeName(id) {
  const [role, first, second] = id.split(":");
  return role === "filter" ? `router ${second} at ${first}` : `name server ${first}`;
}

/** @param {string} state */
async function follow(state) {
  latest = state;
  while (isOperator() && latest === state) {
    const spread = await get("/v1/changes/{state}", { state, wait: 2 }).catch(() => sleep(5000));
    if (latest !== state) return;
    if (spread?.reached) break;
    if (spread)
      progress.textContent = `Your changes are saved, but have not reached ${spread.waiting_for.map(nodeName).join(", ")}.`;
  }
  if (latest !== state) return;
  if (progress.textContent && isOperator()) refresh();
  progress.textContent = "";
}

addEventListener("written", (event) => event instanceof CustomEvent && follow(event.detail));
