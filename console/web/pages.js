// The pages, and who sees which.

import { apiDocs } from "./views/api-docs.js";
import { attacks } from "./views/attacks.js";
import { audit } from "./views/audit.js";
import { customers } from "./views/customers.js";
import { leases } from "./views/leases.js";
import { machines } from "./views/machines.js";
import { names } from "./views/names.js";
import { pools } from "./views/pools.js";
import { sites } from "./views/sites.js";
import { smtpQueue } from "./views/smtp-queue.js";
import { tokens } from "./views/tokens.js";

/** @typedef {{name: string, title: string, view: View}} Page */

const DOCS = { name: "api", title: "API reference", view: apiDocs };
const ATTACKS = { name: "attacks", title: "Attacks", view: attacks };
const TOKENS = { name: "tokens", title: "API tokens", view: tokens };

/** The first is the start page. @param {Api["Token"] | undefined} token @returns {Page[]} */
export function pagesFor(token) {
  if (!token) return [DOCS];
  if (token.role === "customer") {
    return [
      { name: "leases", title: "Machines", view: leases },
      { name: "names", title: "DNS names", view: names },
      ATTACKS,
      TOKENS,
      DOCS,
    ];
  }
  return [
    { name: "sites", title: "Sites", view: sites },
    ATTACKS,
    { name: "smtp", title: "Port 25", view: smtpQueue },
    { name: "leases", title: "Leases", view: leases },
    { name: "machines", title: "Machines", view: machines },
    { name: "customers", title: "Customers", view: customers },
    { name: "pools", title: "Pools", view: pools },
    { name: "audit", title: "Audit log", view: audit },
    TOKENS,
    DOCS,
  ];
}
