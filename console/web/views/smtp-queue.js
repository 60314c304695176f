// The requests for port 25, each with what the operator needs to decide it.

import { get, page } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago } from "../lib/format.js";
import { live } from "../lib/live.js";
import { listing } from "../lib/table.js";
import { card, code, failure, heading, link, note } from "../lib/ui.js";
import { addressLink, isPrefix } from "../parts/addresses.js";
import { port25 } from "../parts/effect.js";
import { confirmation } from "../parts/ptrs.js";
import { reputation } from "../parts/reputation.js";
import { smtpAction } from "../parts/smtp.js";

/** How many of a /64's names are shown. */
const NAMES = 3;
/** The page is live, and need not have each name looked up again with every update. */
const LOOK_UP_EVERY_MS = 30_000;
/** @type {Map<string, Promise<Api["Ptr"][]>>} */
const lookedUp = new Map();

/** @type {View} */
export async function smtpQueue() {
  const [waiting, open] = await Promise.all([
    live("Requests", async () =>
      card(
        { title: "Requests", about: "Oldest first." },
        await listing("/v1/addresses", { smtp: "requested" }, "No request is waiting.", [
          ["Address", holder],
          ["Reason", ({ smtp }) => [smtp.reason, note(ago(smtp.changed_at))], "prose"],
          ["Reverse DNS", names],
          ["Blocklists", reputation, "prose"],
          ["Port 25", ({ smtp }) => port25(smtp), "prose"],
          ["Actions", smtpAction, "actions"],
        ]),
      ),
    ),
    live("Open", async () =>
      card(
        { title: "Open" },
        await listing("/v1/addresses", { smtp: "open" }, "Port 25 has been opened for no address.", [
          ["Address", holder],
          ["Port 25", ({ smtp }) => port25(smtp), "prose"],
          ["Opened", ({ smtp }) => [ago(smtp.changed_at), note(smtp.reason)], "prose"],
          ["Blocklists", reputation, "prose"],
          ["Actions", smtpAction, "actions"],
        ]),
      ),
    ),
  ]);
  return [
    heading("Port 25", "Set to closed on delivery, and opened for one IPv4 address or one /64 at a time."),
    waiting,
    open,
  ];
}

/** @param {Api["Address"]} address */
const holder = (address) => [
  addressLink(address),
  note(link(address.customer, "leases", address.lease ?? "")),
];

/** Confirming a name can take a look-up, which the table does not wait for. @param {Api["Address"]} address */
function names(address) {
  const ip = address.address;
  const key = `${ip} ${address.ptr} ${address.delegated}`;
  if (!lookedUp.has(key)) {
    lookedUp.set(
      key,
      isPrefix(address)
        ? page("/v1/addresses/{ip}/ptrs", { ip }, NAMES).then((page) => page.items)
        : Promise.all([get("/v1/addresses/{ip}/ptr", { ip })]),
    );
    setTimeout(() => lookedUp.delete(key), LOOK_UP_EVERY_MS);
  }
  const cell = h("div", {}, note("Checking…"));
  lookedUp
    .get(key)
    ?.then((ptrs) =>
      ptrs.map((ptr) => h("div", {}, h("div", {}, code(ptr.name)), confirmation(ptr, address))),
    )
    .catch((error) => [failure(error)])
    .then((shown) => cell.replaceChildren(...(shown.length ? shown : ["None is set"])));
  return cell;
}
