// A machine's network configuration, as a file to copy.

import { getText, Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { copy } from "../lib/forms.js";
import { part } from "../lib/live.js";
import { isOperator } from "../lib/session.js";
import { card, choices, varied } from "../lib/ui.js";

const FORMATS = /** @type {const} */ (["netplan", "cloud-init", "networkd"]);

/** @param {Api["Lease"]} lease @param {string[]} path @param {URLSearchParams} query */
export function networkConfig({ id, machine }, path, query) {
  const title = `Network config of ${machine}`;
  const format = FORMATS.find((format) => format === query.get("format")) ?? FORMATS[0];
  const untagged = query.has("untagged");
  return part(title, async () => {
    const text = h(
      "pre",
      {},
      await getText("/v1/leases/{id}/network", { id, format, untagged }).catch(withoutCommand),
    );
    const formats = choices(
      "Format",
      FORMATS.map((name) => [name, varied(path, query, { format: name }), name === format]),
    );
    const tagging = choices("Public VLAN", [
      ["Tagged", varied(path, query, { untagged: "" }), !untagged],
      ["Access port", varied(path, query, { untagged: "1" }), untagged],
    ]);
    const hasVlan = /\bVLAN \d/.test(text.textContent);
    const about = "There is no DHCP. Each file begins with a line that says where to save it.";
    return card(
      { title, about, actions: [formats, hasVlan && tagging, copy("the network config", text)] },
      text,
    );
  });
}

/** The API's message names a command that only an operator can run. @param {unknown} error @returns {never} */
function withoutCommand(error) {
  if (isOperator() || !(error instanceof Problem && error.code === "no_gateway")) throw error;
  throw new Error(
    "Your provider has not set this site's gateways yet, so there is no config to give. Please ask them.",
  );
}
