// A customer's forward records and keys, or the operator's own records.

import { part } from "../lib/live.js";
import { me } from "../lib/session.js";
import { heading } from "../lib/ui.js";
import { dnsKeys } from "../parts/dns-keys.js";
import { records } from "../parts/records.js";

/** @type {View} */
export async function names() {
  const customer = me?.customer ?? undefined;
  const elsewhere = customer
    ? "Reverse DNS is on each machine's page."
    : "A customer's names are on its page.";
  return [
    heading("DNS names", `The world sees a change within a minute. ${elsewhere}`),
    await Promise.all([part("Forward records", () => records(customer)), customer && dnsKeys(customer)]),
  ];
}
