// The pages, and who sees which.

import { address } from "./views/address.js";
import { apiDocs } from "./views/api-docs.js";
import { attacks } from "./views/attacks.js";
import { audit } from "./views/audit.js";
import { customers } from "./views/customers.js";
import { found } from "./views/found.js";
import { latency } from "./views/latency.js";
import { leases } from "./views/leases.js";
import { machines } from "./views/machines.js";
import { names } from "./views/names.js";
import { pools } from "./views/pools.js";
import { sites } from "./views/sites.js";
import { smtpQueue } from "./views/smtp-queue.js";
import { tokens } from "./views/tokens.js";

/** @typedef {{name: string, title: string, view: View, isHidden?: boolean}} Page */

const DOCS = { name: "api", title: "API reference", view: apiDocs };
const ATTACKS = { name: "attacks", title: "Attacks", view: attacks };
const TOKENS = { name: "tokens", title: "API tokens", view: tokens };
const NAMES = { name: "names", title: "DNS names", view: names };
const LATENCY = { name: "latency", title: "Latency", view: latency };
/** These are reached by links, and are not in the menu. */
const HIDDEN = [
  { name: "addresses", title: "Address", view: address, isHidden: true },
  { name: "search", title: "Search", view: found, isHidden: true },
];

/** The first is the start page. @param {Api["Token"] | undefined} token @returns {Page[]} */
export function pagesFor(token) {
  if (!token) return [DOCS];
  if (token.role === "customer") {
    return [
      { name: "leases", title: "Machines", view: leases },
      NAMES,
      ATTACKS,
      LATENCY,
      TOKENS,
      DOCS,
      ...HIDDEN,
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
    NAMES,
    LATENCY,
    { name: "audit", title: "Audit log", view: audit },
    TOKENS,
    DOCS,
    ...HIDDEN,
  ];
}
