// The API that GLACIS_URL names, called with GLACIS_TOKEN, an operator's.

import assert from "node:assert/strict";

assert(process.env.GLACIS_URL, "run these tests with `make test ONLY=console`");
export const ORIGIN = new URL(process.env.GLACIS_URL).origin;
export const OPERATOR = (process.env.GLACIS_TOKEN ?? "").trim();

/** @param {string} method @param {string} path After `/v1/`. @param {object} [body] */
export async function call(method, path, body, token = OPERATOR) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(`${ORIGIN}/v1/${path}`, { method, headers, body: JSON.stringify(body) });
  const text = await response.text();
  assert(response.ok, `${method} ${path}: ${text}`);
  return response.headers.get("Content-Type") === "application/json" ? JSON.parse(text) : text;
}

/** @param {string} machine @returns {Promise<Api["Lease"]>} */
export const leaseOf = async (machine) => (await call("GET", `leases?machine=${machine}`)).items[0];

/** A new customer with a lease of a new machine, both of this name. @param {string} id */
export async function newTenant(id, site = "ams") {
  await call("POST", "customers", { id });
  await call("POST", "machines", { id, site, sku: "1x-l40s" });
  /** @type {Api["Lease"]} */
  const lease = await call("POST", "leases", { machine: id, customer: id, external_ref: `order-${id}` });
  /** @type {string} */
  const token = (await call("POST", `customers/${id}/tokens`, { name: "Browser" })).token;
  return { lease, token, ipv4: lease.ipv4[0], ipv6: String(lease.ipv6).replace("/64", "") };
}
