// A machine's network configuration, as a file to copy.

import { getText } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { copy } from "../lib/forms.js";
import { part } from "../lib/live.js";
import { card, choices, varied } from "../lib/ui.js";

const FORMATS = /** @type {const} */ (["netplan", "cloud-init", "networkd"]);

/** @param {Api["Lease"]} lease @param {string[]} path @param {URLSearchParams} query */
export function networkConfig({ id, machine }, path, query) {
  const title = `Network config of ${machine}`;
  const format = FORMATS.find((format) => format === query.get("format")) ?? FORMATS[0];
  const untagged = query.has("untagged");
  return part(title, async () => {
    const text = h("pre", {}, await getText("/v1/leases/{id}/network", { id, format, untagged }));
    const formats = choices(
      "Format",
      FORMATS.map((name) => [name, varied(path, query, { format: name }), name === format]),
    );
    const tagging = choices("Public VLAN", [
      ["Tagged", varied(path, query, { untagged: "" }), !untagged],
      ["Access port", varied(path, query, { untagged: "1" }), untagged],
    ]);
    const hasVlan = /\bVLAN \d/.test(text.textContent);
    const about = "There is no DHCP. Save this as the file that its first line names.";
    return card(
      { title, about, actions: [formats, hasVlan && tagging, copy("the network config", text)] },
      text,
    );
  });
}
