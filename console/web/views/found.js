// What the search box found.

import { get, Problem } from "../lib/api.js";
import { isOperator } from "../lib/session.js";
import { table } from "../lib/table.js";
import { badge, card, empty, heading, link } from "../lib/ui.js";
import { addressLink } from "../parts/addresses.js";
import { ifListed } from "../parts/reputation.js";
import { CUSTOMER_COLUMNS } from "./customers.js";
import { leaseColumns } from "./leases.js";
import { machineColumns, suspendedLeases } from "./machines.js";

/** An address as a ticket has it: defanged, in brackets or with a port. @param {string} text */
function undressed(text) {
  const plain = text.trim().replace(/\[([.:])\]/g, "$1");
  return (
    /^\[([\da-f:.]+)\](?::\d+)?$/i.exec(plain)?.[1] ?? /^(\d+(?:\.\d+){3}):\d+$/.exec(plain)?.[1] ?? plain
  );
}

/** @param {unknown} error */
function unlessNoAddress(error) {
  if (!(error instanceof Problem && [400, 404].includes(error.status))) throw error;
  return undefined;
}

/** @type {View} */
export async function found(_, query) {
  const q = undressed(query.get("q") ?? "");
  const ip = /^([\da-f]*[.:][\da-f.:]{2,})(?:\/(?:32|64|128))?$/i.exec(q)?.[1];
  const [{ leases, machines, customers, more }, address, suspended] = await Promise.all([
    get("/v1/search", { q }),
    ip ? get("/v1/addresses/{ip}", { ip }).catch(unlessNoAddress) : undefined,
    suspendedLeases(),
  ]);
  const cards = [
    address &&
      card(
        { title: "Address", about: isOperator() && "Its page has all who have held it." },
        table([address], "", [
          ["Address", addressLink],
          ["Site", ({ site }) => site],
          ["State", (address) => [badge(address.state), " ", ifListed(address)]],
        ]),
      ),
    leases.length > 0 && card({ title: "Leases" }, table(leases, "", leaseColumns(false))),
    machines.length > 0 && card({ title: "Machines" }, table(machines, "", machineColumns(suspended))),
    isOperator() &&
      customers.length > 0 &&
      card({ title: "Customers" }, table(customers, "", CUSTOMER_COLUMNS)),
  ];
  const history = isOperator() && ip && [" See ", link("who has held it", "addresses", ip), "."];
  return [
    heading(`Search for ${q}`, more && "Only the first 50 of each kind are shown."),
    cards.some(Boolean)
      ? cards
      : card(
          { title: "Nothing was found" },
          empty(["No address, machine, customer or reference has this.", history]),
        ),
  ];
}
