// A customer's forward records.

import { get, orNothing, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { items } from "../lib/format.js";
import { action, checkbox, editable, field, textarea } from "../lib/forms.js";
import { me } from "../lib/session.js";
import { listing } from "../lib/table.js";
import { card, code, heading } from "../lib/ui.js";

const RECORD = "/v1/customers/{id}/records/{label}";

/** @type {View} */
export async function names() {
  return [
    heading("DNS names", "The world sees a change within a minute. Reverse DNS is on each machine's page."),
    await records(me?.customer ?? ""),
  ];
}

/** @param {string} id The customer. */
export async function records(id) {
  const list = await listing("/v1/customers/{id}/records", { id }, "There are no names yet.", [
    ["Name", (record) => code(record.name)],
    [
      "Addresses",
      ({ label, name, addresses, txt }) =>
        editable(`the addresses of ${name}`, addresses.join(", "), lines(addresses), (value) =>
          send("put", RECORD, { id, label }, { addresses: items(value), txt }),
        ),
    ],
    ["TXT", (record) => lines(record.txt), "prose"],
    ["Actions", (record) => [editTxt(id, record), remove(id, record)], "actions"],
  ]);
  return card({ title: "Forward records", about: "A, AAAA and TXT.", actions: add(id) }, list);
}

/** @param {string[]} values */
const lines = (values) => values.map((value) => h("div", {}, code(value)));

/** @param {string[]} txt */
const txtField = (txt) =>
  textarea("TXT records", "txt", { value: txt.join("\n") }, "One to a line, with no quotes.");

/** @param {string} text */
const txtLines = (text) => text.split(/\r?\n/).filter(Boolean);

/** @param {string} id */
function add(id) {
  return action("Add name", {
    title: "Add name",
    look: "primary",
    fields: () => [
      field(
        "Label",
        "label",
        { required: true, placeholder: "www" },
        `The part of the name before “.${id}”.`,
      ),
      field("Addresses", "addresses", {}, "Your own IPv4 or IPv6 addresses, separated by commas."),
      txtField([]),
      checkbox("Also make it the reverse DNS of these addresses", "ptr"),
    ],
    async run({ label, addresses, txt, ptr }) {
      const existing = await get(RECORD, { id, label }).catch(orNothing);
      if (existing) throw new Error(`${existing.name} exists already. Edit it in the list.`);
      await send(
        "put",
        RECORD,
        { id, label },
        { addresses: items(addresses), txt: txtLines(txt), ptr: Boolean(ptr) },
      );
    },
    done: "The name is added.",
  });
}

/** @param {string} id @param {Api["ForwardRecord"]} record */
function editTxt(id, { label, name, addresses, txt }) {
  return action("Set TXT", {
    title: `Set TXT of ${name}`,
    fields: () => txtField(txt),
    run: (values) => send("put", RECORD, { id, label }, { addresses, txt: txtLines(values.txt) }),
    done: "The TXT records are saved.",
  });
}

/** @param {string} id @param {Api["ForwardRecord"]} record */
function remove(id, { label, name }) {
  return action("Delete", {
    title: `Delete ${name}`,
    about: "It stops resolving within a minute.",
    look: "danger",
    run: () => send("delete", RECORD, { id, label }),
    done: `${name} is deleted.`,
  });
}
