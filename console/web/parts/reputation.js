// What the blocklists say of an address.

import { badge, note } from "../lib/ui.js";

/** @param {Api["Address"]} address */
export function reputation({ reputation: { status, listings } }) {
  return [
    badge(status),
    listings.map(({ source, reason }) => note(reason ? `${source}: ${reason}` : source)),
  ];
}

/** The same, but only for an address that a list has. @param {Api["Address"]} address */
export const ifListed = (address) => address.reputation.listings.length > 0 && reputation(address);
