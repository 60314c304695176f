// A lease's addresses, with their reverse DNS and port 25.

import { all, get, orNothing, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { items } from "../lib/format.js";
import { action, editable, field } from "../lib/forms.js";
import { listing, table } from "../lib/table.js";
import { badge, card, code, note } from "../lib/ui.js";
import { port25 } from "./effect.js";
import { smtpAction } from "./smtp.js";

const CONFIRMATIONS = {
  confirmed: "Resolves back",
  unconfirmed: "Does not resolve back",
  unknown: "Not checked",
};

/** Whether a PTR's name resolves back to the address, as mail servers require. @param {Api["Ptr"]} ptr */
export const confirmation = (ptr) => badge(ptr.confirmation, CONFIRMATIONS[ptr.confirmation]);

/** @param {Api["Address"]} address */
export const isPrefix = (address) => address.prefix.includes(":");

/** An IPv4 address, or a /64. @param {Api["Address"]} address */
export const unit = (address) => (isPrefix(address) ? address.prefix : address.address);

/** @param {Api["Ptr"]} ptr */
function editablePtr(ptr) {
  const ip = ptr.address;
  return editable(`the reverse DNS of ${ip}`, ptr.name, [code(ptr.name), " ", confirmation(ptr)], (name) =>
    name
      ? send("put", "/v1/addresses/{ip}/ptr", { ip }, { name })
      : send("delete", "/v1/addresses/{ip}/ptr", { ip }),
  );
}

/** @param {Api["Lease"]} lease */
export async function addresses({ id }) {
  const rows = await Promise.all(
    (await all("/v1/addresses", { lease: id })).map(async (address) => ({
      ...address,
      reverse: isPrefix(address) ? undefined : await get("/v1/addresses/{ip}/ptr", { ip: address.address }),
    })),
  );
  const list = table(rows, "The lease has no addresses.", [
    ["Address", (address) => code(unit(address))],
    ["Reverse DNS", ({ reverse }) => (reverse ? editablePtr(reverse) : note("Set for each address, below"))],
    ["Port 25", ({ smtp }) => [port25(smtp), note(smtp.reason)], "prose"],
    ["Actions", (address) => [smtpAction(address), !address.primary && giveBack(address.address)], "actions"],
  ]);
  const add = action("Add IPv4 address", {
    title: "Add IPv4 address",
    about: "A machine can have up to eight beside its first. The machine must then configure it as a /32.",
    run: () => send("post", "/v1/leases/{id}/addresses", { id }, {}),
    done: "The address is added.",
  });
  const about = "Empty a name to get the default back.";
  return [
    card({ title: "Addresses", about, actions: add }, list),
    await Promise.all(rows.filter(isPrefix).map(prefixPtrs)),
  ];
}

/** @param {string} ip */
function giveBack(ip) {
  return action("Give back", {
    title: `Give back ${ip}`,
    about: "Its DNS records and port 25 go with it, and it cannot be had again.",
    look: "danger",
    run: () => send("delete", "/v1/addresses/{ip}", { ip }),
    done: `${ip} is given back.`,
  });
}

/** @param {Api["Address"]} address */
async function prefixPtrs({ address: ip, prefix }) {
  const [delegation, list] = await Promise.all([
    get("/v1/addresses/{ip}/delegation", { ip }).catch(orNothing),
    listing("/v1/addresses/{ip}/ptrs", { ip }, "No address of the /64 has a name yet.", [
      ["Address", (ptr) => code(ptr.address)],
      ["Reverse DNS", editablePtr],
    ]),
  ]);
  const add = action("Add IPv6 name", {
    title: "Add IPv6 name",
    fields: () => [
      field("Address", "ip", { required: true, value: `${ip}1` }),
      field("Name", "name", { required: true, placeholder: "mail.example.org" }),
    ],
    run: ({ ip, name }) => send("put", "/v1/addresses/{ip}/ptr", { ip }, { name }),
    done: "The name is set.",
  });
  const servers = delegation?.nameservers.join(", ");
  const delegate = action("Delegate", {
    title: `Delegate ${prefix}`,
    about: "Your own name servers answer for the /64. The names set here are kept, but not served.",
    fields: () =>
      field("Name servers", "servers", { value: servers }, "Leave it empty to end the delegation."),
    run: ({ servers }) =>
      servers
        ? send("put", "/v1/addresses/{ip}/delegation", { ip }, { nameservers: items(servers) })
        : send("delete", "/v1/addresses/{ip}/delegation", { ip }),
    done: "The delegation is saved.",
  });
  const about = delegation && h("span", {}, code(delegation.zone), ` is delegated to ${servers}.`);
  return card({ title: "IPv6 reverse DNS", about, actions: [delegate, add] }, list);
}
