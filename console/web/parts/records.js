// The forward records of a customer, or of the operator.

import { get, Problem, send } from "../lib/api.js";
import { Conflict, edited, unchanged } from "../lib/conflicts.js";
import { action } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { items, lines } from "../lib/format.js";
import { checkbox, editable, field, textarea } from "../lib/forms.js";
import { listing } from "../lib/table.js";
import { card, code } from "../lib/ui.js";

/** @typedef {{id?: string, suffix: string, route: "/v1/customers/{id}/records/{label}" | "/v1/records/{label}"}} Owner */

/** @param {string} [id] The customer. */
export async function records(id) {
  const { domain } = await get("/v1/domain");
  /** @type {Owner} */
  const owner = id
    ? { id, suffix: `${id}.${domain}`, route: "/v1/customers/{id}/records/{label}" }
    : { suffix: domain, route: "/v1/records/{label}" };
  const params = /** @type {{id: string}} */ ({ id });
  const list = await listing(
    id ? "/v1/customers/{id}/records" : "/v1/records",
    params,
    "There are no names yet.",
    [
      ["Name", (record) => code(record.name)],
      [
        "Addresses",
        (record) =>
          editable(
            `the addresses of ${record.name}`,
            ["addresses", valuesOf(record).addresses],
            stacked(record.addresses),
            (typed) => save(owner, record, typed),
          ),
      ],
      ["Other records", (record) => stacked(others(record)), "prose"],
      ["Actions", (record) => [edit(owner, record), remove(owner, record)], "actions"],
    ],
  );
  return card({ title: "Forward records", about: `Under ${owner.suffix}.`, actions: add(owner) }, list);
}

/** @param {string[]} values */
const stacked = (values) => values.map((value) => h("div", {}, code(value)));

/** @param {Api["ForwardRecord"]} record */
const others = ({ txt, mx = [], cname, srv = [], caa = [] }) =>
  Object.entries({ CNAME: cname ? [cname] : [], MX: mx, SRV: srv, CAA: caa, TXT: txt }).flatMap(
    ([type, all]) => all.map((value) => `${type} ${value}`),
  );

/** @param {Api["ForwardRecord"]} record */
const valuesOf = ({ addresses, txt, mx = [], cname, srv = [], caa = [] }) => ({
  addresses: addresses.join(", "),
  txt: txt.join("\n"),
  mx: mx.join("\n"),
  cname: cname ?? "",
  srv: srv.join("\n"),
  caa: caa.join("\n"),
});

/** @param {Values} values */
function fields(values) {
  const rarer = [
    field(
      "Alias of",
      "cname",
      { value: values.cname },
      "A full name (CNAME). An alias can have no other record.",
    ),
    textarea("MX records", "mx", { value: values.mx, rows: 2, placeholder: "10 mail.example.org" }),
    textarea("SRV records", "srv", { value: values.srv, rows: 2, placeholder: "0 5 5060 sip.example.org" }),
    textarea("CAA records", "caa", { value: values.caa, rows: 2, placeholder: "0 issue letsencrypt.org" }),
  ];
  const open = Boolean(values.cname || values.mx || values.srv || values.caa);
  return [
    field(
      "Addresses",
      "addresses",
      { value: values.addresses },
      "Your own IPv4 or IPv6 addresses, separated by commas.",
    ),
    textarea("TXT records", "txt", { value: values.txt }, "One to a line, with no quotes."),
    h("details", { open }, h("summary", {}, "CNAME, MX, SRV and CAA"), h("div", { class: "stack" }, rarer)),
  ];
}

/** @param {Values} values @param {string[]} [kept] Texts that the name has already, whatever they look like. */
function contents({ addresses, txt = "", mx = "", cname, srv = "", caa = "" }, kept = []) {
  if (lines(txt).some((line) => /^\s*\(?\s*["“”].*["“”]\s*\)?\s*$/.test(line) && !kept.includes(line))) {
    throw new Error(
      "txt: leave out the quotes, or they become a part of the record. Join pieces into one line, however long.",
    );
  }
  return {
    addresses: items(addresses),
    txt: lines(txt),
    mx: lines(mx),
    cname: cname || null,
    srv: lines(srv),
    caa: lines(caa),
  };
}

/** Writes what was typed, and keeps all else that the name has by now. @param {Owner} owner @param {Api["ForwardRecord"]} seen @param {Values} typed */
async function save({ id, route }, seen, typed) {
  const params = { id, label: seen.label };
  const { current, only, tag } = await edited(route, params, seen, valuesOf, typed);
  const { label, name, ...present } = current;
  await send("put", route, params, { ...present, ...only(contents(typed, seen.txt)) }, { tag });
}

/** Why a label would give a name that nobody wants. @param {Owner} owner @param {string} label */
function labelFault({ id, suffix }, label) {
  if (/["'“”]/.test(label)) return "leave out the quotes";
  const [dotted, domain] = [
    `.${label.toLowerCase().replace(/\.$/, "")}`,
    id ? suffix.slice(id.length + 1) : suffix,
  ];
  const doubled = [suffix, domain].find((end) => dotted.endsWith(`.${end}`));
  return (
    doubled &&
    `the name would have ${doubled} twice. Type only ${dotted.slice(1, -doubled.length - 1) || "@"}`
  );
}

/** @param {Owner} owner */
function add(owner) {
  const { id, route, suffix } = owner;
  /** @param {string} label */
  const fullName = (label) => (label === "@" ? suffix : `${label}.${suffix}`);
  /** @param {string} label */
  const preview = (label) =>
    label.trim()
      ? ["The name is ", code(fullName(label.trim()))]
      : `The part before .${suffix}, or @ for none.`;
  return action("Add name", {
    title: "Add name",
    look: "primary",
    fields: () => [
      field("Label", "label", { required: true, placeholder: "www" }, preview),
      fields({}),
      checkbox("Also make it the reverse DNS of these addresses", "ptr"),
    ],
    async run(values) {
      const { label } = values;
      const params = { id, label };
      const fault = labelFault(owner, label);
      if (fault) throw new Error(`label: ${fault}`);
      const record = { ...contents(values), ptr: Boolean(values.ptr) };
      const { name } = await send("put", route, params, record, { isNew: true }).catch((error) => {
        throw error instanceof Problem && error.code === "changed"
          ? new Conflict("label: this name exists already. Edit it in the list.")
          : error;
      });
      return `${name} is added.`;
    },
  });
}

/** @param {Owner} owner @param {Api["ForwardRecord"]} record */
function edit(owner, record) {
  return action("Edit all", {
    title: `Edit all records of ${record.name}`,
    verb: "Save",
    fields: () => fields(valuesOf(record)),
    run: (typed) => save(owner, record, typed),
    done: `${record.name} is saved.`,
  });
}

/** @param {Owner} owner @param {Api["ForwardRecord"]} record */
function remove({ id, route }, record) {
  const params = { id, label: record.label };
  return action("Delete", {
    title: `Delete ${record.name}`,
    about: "All its records go, and it stops resolving within a minute.",
    look: "danger",
    run: async () =>
      send("delete", route, params, undefined, { tag: await unchanged(route, params, record, valuesOf) }),
    done: `${record.name} is deleted.`,
  });
}
