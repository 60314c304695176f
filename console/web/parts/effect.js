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

/** What becomes of traffic that should be dropped, where it is not known to be. @type {Record<string, string>} */
const SHORTFALLS = {
  monitor: "the routers only monitor, so it passes",
  unfiltered: "the routers do not filter, so it passes",
  partial: "it passes on some routers",
  pending: "a router has not applied this yet",
  unknown: "no router confirms this",
};

/** Port 25 as it is set, qualified unless the routers confirm it. @param {Api["Smtp"]} smtp */
export function port25({ state, effective }) {
  const wanted = state === "open" ? "open" : "closed";
  if (effective?.state === wanted) return badge(state);
  const actual = effective?.state ?? "unknown";
  const text =
    { monitor: "Passes", unfiltered: "Passes", partial: "Partly passes", pending: "Pending" }[
      String(actual)
    ] ?? "Not confirmed";
  const setting = state === wanted ? `Set to ${state}` : `${words(state)}, and set to closed`;
  return [
    badge(actual, text),
    note(`${setting}; ${SHORTFALLS[actual] ?? SHORTFALLS.pending}.`),
    effective?.reasons.map(note),
  ];
}

/** @param {Api["Lease"]} lease */
export function leaseState({ state, suspension, effective }) {
  if (state === "ended" || !suspension) return badge(state);
  const actual = effective?.suspension?.state ?? "unknown";
  const caveat = {
    enforce: "",
    monitor: ", not in effect",
    unfiltered: ", not in effect",
    partial: ", partly in effect",
  }[String(actual)];
  return badge("suspended", `Suspended${caveat ?? ", not confirmed"}`);
}

/** What a customer or an operator must know before all else about a running lease. @param {Api["Lease"]} lease */
export function leaseWarnings({ suspension, effective }) {
  if (!effective) return null;
  const { state = "unknown", reasons = [] } = effective.suspension ?? {};
  const result =
    state === "enforce"
      ? "All that the machine sends is dropped."
      : `Its traffic should be dropped, but ${SHORTFALLS[state]}.`;
  return [
    suspension &&
      h(
        "div",
        { class: "failure", role: "alert" },
        `Suspended: ${suspension.reason}`,
        h("div", {}, result),
        reasons.map(note),
      ),
    effective.ddos.state !== "enforce" &&
      h(
        "div",
        { class: "caution" },
        `A flood should be dropped, but ${SHORTFALLS[effective.ddos.state]}.`,
        effective.ddos.reasons.map(note),
      ),
  ];
}
