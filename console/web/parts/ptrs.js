// Reverse DNS: an address's name, and the names and the delegation of a /64.

import { get, orNothing, send, tagged } from "../lib/api.js";
import { Conflict, edited } from "../lib/conflicts.js";
import { action } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { items } from "../lib/format.js";
import { editable, field } from "../lib/forms.js";
import { listing } from "../lib/table.js";
import { badge, card, code } from "../lib/ui.js";

const PTR = "/v1/addresses/{ip}/ptr";
const DELEGATION = "/v1/addresses/{ip}/delegation";
const CONFIRMATIONS = {
  confirmed: "Resolves back",
  unconfirmed: "Does not resolve back",
  unknown: "Not checked",
};

/**
 * Whether a PTR is served, and its name resolves back to the address, as mail servers require.
 * @param {Api["Ptr"]} ptr @param {Api["Address"]} address
 */
export const confirmation = (ptr, { delegated }) =>
  delegated
    ? badge("unconfirmed", "Not served: delegated")
    : badge(ptr.confirmation, CONFIRMATIONS[ptr.confirmation]);

/** @param {Api["Ptr"]} ptr @param {Api["Address"]} address */
export function editablePtr(ptr, address) {
  const ip = ptr.address;
  const shown = [code(ptr.name), " ", confirmation(ptr, address)];
  if (address.delegated || !(address.lease || address.state === "reserved")) return shown;
  return editable(`the reverse DNS of ${ip}`, ["name", ptr.name], shown, async (typed) => {
    const { current, tag } = await edited(PTR, { ip }, ptr, ({ name }) => ({ name }), typed);
    if (typed.name === current.name) return;
    if (typed.name) await send("put", PTR, { ip }, { name: typed.name }, { tag });
    else await send("delete", PTR, { ip }, undefined, { tag });
  });
}

/** @param {Api["Address"]} address A /64. */
export async function prefixPtrs(address) {
  const ip = address.prefix.replace("/64", "");
  const [delegation, list] = await Promise.all([
    address.delegated ? get(DELEGATION, { ip }).catch(orNothing) : undefined,
    listing("/v1/addresses/{ip}/ptrs", { ip }, "No address of the /64 has a name yet.", [
      ["Address", (ptr) => code(ptr.address)],
      ["Reverse DNS", (ptr) => editablePtr(ptr, address)],
    ]),
  ]);
  const about =
    delegation &&
    h("span", {}, code(delegation.zone), ` is delegated to ${delegation.nameservers.join(", ")}.`);
  const actions = [delegate(address.prefix, ip, delegation), !delegation && add(address.prefix, ip)];
  return card({ title: "IPv6 reverse DNS", about, actions }, list);
}

/** @param {string} prefix @param {string} first */
function add(prefix, first) {
  return action("Add IPv6 name", {
    title: "Add IPv6 name",
    fields: () => [
      field("Address", "ip", { required: true, value: `${first}1` }),
      field("Name", "name", { required: true, placeholder: "mail.example.org" }),
    ],
    async run({ ip, name }) {
      const { current, tag } = await tagged("/v1/addresses/{ip}", { ip });
      if (current.prefix !== prefix) throw new Error(`ip: this is not in ${prefix}`);
      if (current.ptr && current.ptr !== name)
        throw new Error(`ip: this has the name ${current.ptr} already. Edit it in the list.`);
      await send("put", PTR, { ip }, { name }, { tag });
      return `${current.address} has the name ${name}.`;
    },
  });
}

/** @param {string} prefix @param {string} ip @param {Api["Delegation"]} [seen] */
function delegate(prefix, ip, seen) {
  const servers = seen?.nameservers.join(", ");
  return action("Delegate", {
    title: `Delegate ${prefix}`,
    about: "Your own name servers answer for the /64. The names set here are kept, but not served.",
    fields: () =>
      field(
        "Name servers",
        "nameservers",
        { value: servers, required: !seen },
        seen && "Leave it empty to end the delegation.",
      ),
    async run({ nameservers }) {
      const { tag } = await tagged("/v1/addresses/{ip}", { ip });
      const present = (await get(DELEGATION, { ip }).catch(orNothing))?.nameservers.join(", ");
      if (present !== servers)
        throw new Conflict(
          `Nothing was done, because the /64 has been ${present ? `delegated to ${present}` : "taken back"} meanwhile.`,
        );
      if (nameservers) await send("put", DELEGATION, { ip }, { nameservers: items(nameservers) }, { tag });
      else await send("delete", DELEGATION, { ip }, undefined, { tag });
    },
    done: "The delegation is saved.",
  });
}
