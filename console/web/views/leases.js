// Leases, which to a customer are its machines.

import { time } from "../lib/format.js";
import { isOperator } from "../lib/session.js";
import { listing } from "../lib/table.js";
import { card, choices, code, heading, href, link, note } from "../lib/ui.js";
import { search, searched } from "../parts/search.js";
import { lease } from "./lease.js";

const FILTERS = { customer: "Customer", machine: "Machine", site: "Site" };

/** @type {View} */
export async function leases([id, tab], query) {
  if (id) return lease(id, tab, query);
  const state = query.get("state") === "ended" ? "ended" : "active";
  const states = choices("Which leases", [
    ["Active", href(["leases"]), state === "active"],
    ["Ended", href(["leases"], { state: "ended" }), state === "ended"],
  ]);
  return [
    isOperator()
      ? heading(
          "Leases",
          ["A lease starts from a free one of the ", link("machines", "machines"), "."],
          states,
        )
      : heading("Machines", "Unmetered, and filtered against floods from the day of delivery.", states),
    card(
      {
        title: state === "active" ? "Active" : "Ended",
        actions: isOperator() && search(["leases"], query, FILTERS),
      },
      await leaseTable({ state, ...searched(query, FILTERS) }),
    ),
  ];
}

/** @param {Params<"get", "/v1/leases">} params */
export function leaseTable(params) {
  const ended = params.state === "ended";
  return listing("/v1/leases", params, "There is nothing here.", [
    ["Machine", ({ id, machine, sku }) => [link(machine, "leases", id), note(sku)]],
    isOperator() && ["Customer", ({ customer }) => link(customer, "customers", customer)],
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
    ended && ["Until", (lease) => time(lease.ended_at)],
  ]);
}
