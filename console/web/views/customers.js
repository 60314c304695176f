// The operator's customers.

import { get, send } from "../lib/api.js";
import { action } from "../lib/dialogs.js";
import { time } from "../lib/format.js";
import { field } from "../lib/forms.js";
import { part, section } from "../lib/live.js";
import { listing } from "../lib/table.js";
import { heading, link } from "../lib/ui.js";
import { edit, remove } from "../parts/correct.js";
import { dnsKeys } from "../parts/dns-keys.js";
import { newCustomerToken, newSignInLink } from "../parts/new-token.js";
import { records } from "../parts/records.js";
import { filter, filtered } from "../parts/search.js";
import { leaseColumns } from "./leases.js";

const CUSTOMER = "/v1/customers/{id}";
const REMOVAL =
  "It must have no running lease. Its tokens, keys and private networks go, and its id can never be used again.";

/** @type {Column<Api["Customer"]>[]} */
export const CUSTOMER_COLUMNS = [
  ["Customer", ({ id }) => link(id, "customers", id)],
  ["Name", (customer) => customer.name, "prose"],
  ["Billing reference", (customer) => customer.external_ref, "prose"],
  ["Since", (customer) => time(customer.created_at)],
];

/** @type {View} */
export async function customers([id], query) {
  if (id) return customer(id);
  return [
    heading("Customers", "Those who rent machines.", add()),
    await section(
      { title: "All customers", actions: filter(["customers"], query, "Id, name or reference") },
      () => listing("/v1/customers", filtered(query), "There is no such customer.", CUSTOMER_COLUMNS),
    ),
  ];
}

/** @param {string} name */
async function customer(name) {
  const customer = await get(CUSTOMER, { id: name });
  const { id } = customer;
  const about = [customer.name, customer.external_ref].filter(Boolean).join(" · ");
  return [
    heading(
      id,
      about,
      newSignInLink(id),
      newCustomerToken(id),
      edit("customers", customer, { valuesOf, fields, details }),
      remove("customers", id, REMOVAL),
    ),
    await Promise.all([
      section({ title: "Leases" }, () =>
        listing("/v1/leases", { customer: id }, "It has none.", leaseColumns(false)),
      ),
      part("Forward records", () => records(id)),
      dnsKeys(id),
      section({ title: "Ended leases" }, () =>
        listing("/v1/leases", { customer: id, state: "ended" }, "None has ended.", leaseColumns(true)),
      ),
    ]),
  ];
}

/** @param {Api["Customer"]} customer */
const valuesOf = ({ name, external_ref }) => ({ name: name ?? "", external_ref: external_ref ?? "" });

/** @param {Values} values */
const fields = ({ name, external_ref }) => [
  field("Name", "name", { value: name }),
  field("Billing reference", "external_ref", { value: external_ref }),
];

/** @param {Values} values */
const details = ({ name, external_ref }) => ({ name: name || null, external_ref: external_ref || null });

function add() {
  return action("Add customer", {
    title: "Add customer",
    look: "primary",
    fields: () => [
      field("Id", "id", { required: true }, "A DNS label, for the customer's names. It is never used again."),
      fields({}),
    ],
    run: (values) => send("post", "/v1/customers", {}, { id: values.id, ...details(values) }),
    done: "The customer is added.",
  });
}
