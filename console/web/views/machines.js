// The operator's machines.

import { all, get, send } from "../lib/api.js";
import { action } from "../lib/dialogs.js";
import { items, number, time, words } from "../lib/format.js";
import { field, select } from "../lib/forms.js";
import { part, section } from "../lib/live.js";
import { listing } from "../lib/table.js";
import { badge, card, choices, code, facts, heading, link, note, varied } from "../lib/ui.js";
import { edit, remove } from "../parts/correct.js";
import { leaseState } from "../parts/effect.js";
import { eventList } from "../parts/events.js";
import { attestationHistory, hardware } from "../parts/hardware.js";
import { startLease } from "../parts/lease-actions.js";
import { filter, filtered } from "../parts/search.js";
import { leaseColumns } from "./leases.js";

const MACHINE = "/v1/machines/{id}";
const REMOVAL = "Its key for attestation is withdrawn. Its leases stay on record.";
const LEASED = "It is leased. With a wrong VLAN or MAC address, the routers drop all that it sends.";
const SHOWN = { All: undefined, Free: false, Leased: true };

/** @typedef {Map<string, Api["Lease"]> | undefined} Suspended Nothing, if they could not be read. */

/** The leases that are suspended, for lists that have no more than a lease's id. @returns {Promise<Suspended>} */
export const suspendedLeases = () =>
  all("/v1/leases", { suspended: true }).then(
    (leases) => new Map(leases.map((lease) => [lease.id, lease])),
    () => undefined,
  );

/** @param {string} id A lease. @param {Suspended} suspended */
export function suspensionMark(id, suspended) {
  const lease = suspended?.get(id);
  return lease ? leaseState(lease) : !suspended && badge("unknown", "May be suspended");
}

/** @param {Api["Machine"]} machine @param {Suspended} suspended */
function state({ lease, attestation }, suspended) {
  const use = lease ? [link(badge("leased"), "leases", lease), " ", suspensionMark(lease, suspended)] : null;
  if (attestation?.verdict !== "fail") return use ?? badge("free");
  return [
    use,
    " ",
    badge("fail", "Failed attestation"),
    note(attestation.failed_checks.map(words).join(", ")),
  ];
}

/** @param {Suspended} suspended @returns {Column<Api["Machine"]>[]} */
export const machineColumns = (suspended) => [
  ["Machine", ({ id }) => link(id, "machines", id)],
  ["Site", (machine) => machine.site],
  ["Hardware", (machine) => machine.sku],
  ["Port", (machine) => `${machine.port_gbps} Gbit/s`],
  ["VLAN", (machine) => machine.vlan],
  ["State", (machine) => state(machine, suspended), "prose"],
  ["Actions", (machine) => !machine.lease && startLease(machine), "actions"],
];

/** @type {View} */
export async function machines([id], query) {
  if (id) return machine(id);
  const [shown, leased] = Object.entries(SHOWN).find(([name]) => name === query.get("show")) ?? ["All"];
  const which = choices(
    "Which machines",
    Object.keys(SHOWN).map((show) => [show, varied(["machines"], query, { show }), show === shown]),
  );
  return [
    heading("Machines", "The hardware at every site.", add()),
    await section(
      { title: "Inventory", actions: [filter(["machines"], query, "Id, site, SKU or MAC address"), which] },
      async () =>
        listing(
          "/v1/machines",
          { leased, ...filtered(query) },
          "There is no such machine.",
          machineColumns(await suspendedLeases()),
        ),
    ),
  ];
}

/** @param {string} name */
async function machine(name) {
  const [machine, suspended] = await Promise.all([get(MACHINE, { id: name }), suspendedLeases()]);
  const { id, sku, site, port_gbps, lease } = machine;
  const about = [
    `${sku} · `,
    link(site, "sites", site),
    ` · ${port_gbps} Gbit/s `,
    state(machine, suspended),
  ];
  /** @param {string} chosen */
  const explain = (chosen) =>
    Boolean(lease) && chosen !== sku && "The lease gets this SKU too, with its port speed.";
  const connection = facts(
    ["VLAN", machine.vlan ?? "None on record"],
    ["MAC addresses", machine.macs.length ? code(machine.macs.join(", ")) : "None on record"],
    ["IPv4 on the link", code(machine.next_hop4)],
    ["IPv6 on the link", code(machine.next_hop6)],
    ["Added", time(machine.created_at)],
  );
  return [
    heading(
      id,
      about,
      !lease && startLease(machine),
      edit("machines", machine, {
        valuesOf,
        details,
        fields: (values) => fields(values, explain),
        about: lease && LEASED,
      }),
      !lease && remove("machines", id, REMOVAL),
    ),
    await Promise.all([
      part("Attestation", () => hardware({ machine: id })),
      section({ title: "Attestation history" }, () => attestationHistory(id)),
      card({ title: "Connection" }, connection),
      section({ title: "Ended leases" }, () =>
        listing("/v1/leases", { machine: id, state: "ended" }, "None has ended.", leaseColumns(true)),
      ),
      section({ title: "Events" }, () => eventList({ subject: id })),
    ]),
  ];
}

/** @param {Api["Machine"]} machine */
const valuesOf = ({ sku, vlan, macs, next_hop4, next_hop6 }) => ({
  sku,
  vlan: String(vlan ?? ""),
  macs: macs.join(", "),
  next_hop4: next_hop4 ?? "",
  next_hop6: next_hop6 ?? "",
});

/** @param {Values} values @param {(sku: string) => Content} [explain] */
async function fields(values, explain) {
  const skus = new Set([values.sku, ...(await all("/v1/skus")).map((sku) => sku.name)].filter(Boolean));
  return [
    select("SKU", "sku", [...skus], values.sku, explain),
    field(
      "VLAN",
      "vlan",
      { type: "number", min: 1, max: 4094, value: values.vlan },
      "Its addresses are accepted as a source only from this VLAN.",
    ),
    field("MAC addresses", "macs", { value: values.macs }, "Up to four, separated by commas."),
    field(
      "IPv4 on the link",
      "next_hop4",
      { value: values.next_hop4 },
      "Only if the routers reach it through an address of its own.",
    ),
    field("IPv6 on the link", "next_hop6", { value: values.next_hop6 }),
  ];
}

/** @param {Values} values */
const details = ({ sku, vlan, macs, next_hop4, next_hop6 }) => ({
  sku,
  vlan: number(vlan),
  macs: items(macs),
  next_hop4: next_hop4 || null,
  next_hop6: next_hop6 || null,
});

/** A choice of the sites. */
export async function siteField() {
  const sites = await all("/v1/sites");
  if (sites.length === 0) throw new Error("There is no site yet. Add one first, under Sites.");
  return select(
    "Site",
    "site",
    sites.map((site) => site.id),
  );
}

function add() {
  return action("Add machine", {
    title: "Add machine",
    look: "primary",
    fields: () => Promise.all([field("Id", "id", { required: true }), siteField(), fields({})]),
    run: (values) =>
      send("post", "/v1/machines", {}, { id: values.id, site: values.site, ...details(values) }),
    done: "The machine is added.",
  });
}
