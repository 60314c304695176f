// Leases, which to a customer are its machines.

import { page } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { part, section } from "../lib/live.js";
import { isOperator } from "../lib/session.js";
import { listing } from "../lib/table.js";
import { choices, code, heading, link, note, varied } from "../lib/ui.js";
import { leaseState } from "../parts/effect.js";
import { networkConfig } from "../parts/network-config.js";
import { filter, filtered } from "../parts/search.js";
import { lease } from "./lease.js";

/** @type {Record<string, Params<"get", "/v1/leases">>} */
const SHOWN = { Running: {}, Suspended: { suspended: true }, Ended: { state: "ended" } };

/** @type {View} */
export async function leases([id, tab], query) {
  if (id) return lease(id, tab, query);
  const shown = Object.keys(SHOWN).find((name) => name.toLowerCase() === query.get("state")) ?? "Running";
  const states = choices(
    "Which leases",
    Object.keys(SHOWN).map((name) => [
      name,
      varied(["leases"], query, { state: name.toLowerCase() }),
      name === shown,
    ]),
  );
  const params = { ...SHOWN[shown], ...filtered(query) };
  const hasConfig = !isOperator() && shown !== "Ended";
  /** @type {Column<Api["Lease"]>} */
  const configLink = [
    "Actions",
    ({ machine }) =>
      h(
        "a",
        {
          href: varied(["leases"], query, { config: machine }),
          "aria-label": `Network config of ${machine}`,
        },
        "Network config",
      ),
    "actions",
  ];
  return [
    isOperator()
      ? heading(
          "Leases",
          ["A lease starts from a free one of the ", link("machines", "machines"), "."],
          states,
        )
      : heading("Machines", "Traffic is unmetered in both directions.", states),
    await Promise.all([
      section(
        { title: shown, actions: filter(["leases"], query, "Machine, customer, site, reference") },
        () =>
          listing("/v1/leases", params, "There is nothing here.", [
            ...leaseColumns(shown === "Ended"),
            hasConfig && configLink,
          ]),
      ),
      hasConfig &&
        part("Network config", async () => {
          const [chosen] = (
            await page("/v1/leases", { ...params, machine: query.get("config") ?? undefined }, 1)
          ).items;
          return chosen && networkConfig(chosen, ["leases"], query);
        }),
    ]),
  ];
}

/** @param {boolean} ended @returns {(Column<Api["Lease"]> | false)[]} */
export function leaseColumns(ended) {
  return [
    ["Machine", ({ id, machine, sku }) => [link(machine, "leases", id), note(sku)]],
    isOperator() && [
      "Customer",
      ({ customer, external_ref }) => [link(customer, "customers", customer), note(external_ref)],
      "prose",
    ],
    ["Site", (lease) => lease.site],
    !ended && [
      "Addresses",
      ({ ipv4, ipv6 }) => [
        code(ipv4[0]),
        ipv4.length > 1 && ` and ${ipv4.length - 1} more`,
        note(code(ipv6)),
      ],
    ],
    ["Port", (lease) => `${lease.port_gbps} Gbit/s`],
    ["Since", (lease) => time(lease.started_at)],
    ended ? ["Until", (lease) => time(lease.ended_at)] : ["State", leaseState],
  ];
}
