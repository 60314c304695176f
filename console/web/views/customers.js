// The operator's customers.

import { get, send } from "../lib/api.js";
import { time } from "../lib/format.js";
import { action, field } from "../lib/forms.js";
import { listing } from "../lib/table.js";
import { card, heading, link } from "../lib/ui.js";
import { newCustomerToken } from "../parts/new-token.js";
import { leaseTable } from "./leases.js";
import { records } from "./names.js";

/** @type {View} */
export async function customers([id]) {
  if (id) return customer(id);
  const list = await listing("/v1/customers", {}, "There are no customers yet.", [
    ["Customer", ({ id }) => link(id, "customers", id)],
    ["Name", (customer) => customer.name, "prose"],
    ["Billing reference", (customer) => customer.external_ref, "prose"],
    ["Since", (customer) => time(customer.created_at)],
  ]);
  const add = action("Add customer", {
    title: "Add customer",
    look: "primary",
    fields: () => [
      field("Id", "id", { required: true }, "A DNS label, for the customer's names. It is never used again."),
      field("Name", "name"),
      field("Billing reference", "reference"),
    ],
    run: ({ id, name, reference }) =>
      send("post", "/v1/customers", {}, { id, name: name || null, external_ref: reference || null }),
    done: "The customer is added.",
  });
  return [heading("Customers", "Those who rent machines.", add), card({ title: "All customers" }, list)];
}

/** @param {string} id */
async function customer(id) {
  const { name } = await get("/v1/customers/{id}", { id });
  const [leases, names] = await Promise.all([leaseTable({ customer: id }), records(id)]);
  return [heading(id, name, newCustomerToken(id)), card({ title: "Leases" }, leases), names];
}
