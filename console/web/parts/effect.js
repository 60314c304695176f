// What the routers do, beside what was asked of them.

import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { badge, note } from "../lib/ui.js";

const JOBS = /** @type {const} */ (["ddos", "smtp", "source"]);

/** @param {Api["Effect"]} effect */
export const effect = ({ state, reasons }) => [badge(state), reasons.map(note)];

/** One badge if the filter's jobs agree, and otherwise one for each. @param {Api["JobEffects"]} jobs */
export function jobEffects(jobs) {
  const agree = JOBS.every((job) => jobs[job].state === jobs.ddos.state);
  const badges = agree
    ? badge(jobs.ddos.state)
    : JOBS.map((job) => h("div", {}, badge(jobs[job].state, `${words(job)}: ${jobs[job].state}`)));
  return [badges, [...new Set(JOBS.flatMap((job) => jobs[job].reasons))].map(note)];
}

/** Port 25 as it is set, qualified unless the routers confirm it. @param {Api["Smtp"]} smtp */
export function port25({ state, effective }) {
  if (effective?.state === (state === "open" ? "open" : "closed")) return badge(state);
  const actual = effective?.state ?? "unknown";
  return [badge(actual, `${words(state)} (in effect: ${actual})`), effective?.reasons.map(note)];
}
