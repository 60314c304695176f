// The operator's machines, and leasing one.

import { all, send } from "../lib/api.js";
import { action, field, select, why } from "../lib/forms.js";
import { listing } from "../lib/table.js";
import { badge, card, choices, heading, href, link } from "../lib/ui.js";

const SHOWN = { All: undefined, Free: false, Leased: true };

/** @type {View} */
export async function machines(_, query) {
  const [shown, leased] = Object.entries(SHOWN).find(([name]) => name === query.get("show")) ?? ["All"];
  const list = await listing("/v1/machines", { leased }, "There is no such machine.", [
    ["Machine", ({ id, lease }) => (lease ? link(id, "leases", lease) : id)],
    ["Site", (machine) => machine.site],
    ["Hardware", (machine) => machine.sku],
    ["Port", (machine) => `${machine.port_gbps} Gbit/s`],
    ["VLAN", (machine) => machine.vlan],
    ["State", (machine) => badge(machine.lease ? "leased" : "free")],
    ["Actions", (machine) => !machine.lease && startLease(machine), "actions"],
  ]);
  const filter = choices(
    "Which machines",
    Object.keys(SHOWN).map((show) => [show, href(["machines"], { show }), show === shown]),
  );
  return [
    heading("Machines", "The hardware at every site.", addMachine()),
    card({ title: "Inventory", actions: filter }, list),
  ];
}

/** @param {Api["Machine"]} machine */
function startLease({ id }) {
  return action("Lease", {
    title: `Lease ${id}`,
    about: "It gets a clean IPv4 address and a /64, with filtering on and port 25 closed.",
    fields: () => [
      field("Customer", "customer", { required: true }),
      field("Billing reference", "reference"),
      why(),
    ],
    async run({ customer, reference, why }) {
      const lease = await send(
        "post",
        "/v1/leases",
        {},
        { machine: id, customer, external_ref: reference || null },
        why,
      );
      location.hash = href(["leases", lease.id]);
    },
    done: `${id} is leased.`,
  });
}

function addMachine() {
  return action("Add machine", {
    title: "Add machine",
    look: "primary",
    fields: async () => [
      field("Id", "id", { required: true }),
      select(
        "Site",
        "site",
        (await all("/v1/sites")).map((site) => site.id),
      ),
      select(
        "SKU",
        "sku",
        (await all("/v1/skus")).map((sku) => sku.name),
      ),
      field("VLAN", "vlan", { type: "number", min: 1, max: 4094 }),
    ],
    run: ({ id, site, sku, vlan }) =>
      send("post", "/v1/machines", {}, { id, site, sku, vlan: vlan ? Number(vlan) : null }),
    done: "The machine is added.",
  });
}
