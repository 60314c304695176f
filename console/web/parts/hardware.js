// A machine's attestations.

import { download, get, page } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, time, words } from "../lib/format.js";
import { button } from "../lib/forms.js";
import { listing, table } from "../lib/table.js";
import { badge, card, code, empty, note, tiles } from "../lib/ui.js";

const WORST_FIRST = ["fail", "unknown", "pass"];

/** Every attestation of a machine, newest first. @param {string} machine */
export const attestationHistory = (machine) =>
  listing("/v1/attestations", { machine }, "The machine has never attested.", [
    ["When", (attestation) => time(attestation.created_at)],
    [
      "Verdict",
      (attestation) => [
        badge(attestation.verdict),
        " ",
        attestation.gpus_changed && badge("partial", "GPUs changed"),
      ],
    ],
    ["Sold as", (attestation) => attestation.sku],
    [
      "Failed checks",
      ({ checks }) =>
        checks
          .filter((check) => check.verdict === "fail")
          .map((check) => words(check.name))
          .join(", "),
      "prose",
    ],
  ]);

/** The newest attestation. If it did not pass, its checks come first. @param {{machine: string, lease?: string}} of */
export async function hardware(of) {
  const [attestation] = (await page("/v1/attestations", of, 1)).items;
  if (!attestation)
    return card(
      { title: "Attestation" },
      empty(`The machine has not been attested${of.lease ? " for this lease" : ""}.`),
    );
  const { id, verdict, checks } = attestation;
  const { gpus, driver_version } = await get("/v1/attestations/{id}/hardware", { id });
  const passed = checks.filter((check) => check.verdict === "pass").length;
  const save = button("Download certificate", () =>
    download("certificate.json", "/v1/attestations/{id}/certificate", { id }),
  );
  const checkList = card(
    { title: "Checks", about: "What could not be seen is never a pass." },
    table(
      checks.toSorted((one, other) => WORST_FIRST.indexOf(one.verdict) - WORST_FIRST.indexOf(other.verdict)),
      "Nothing was checked.",
      [
        ["Check", (check) => [words(check.name), !check.required && note("Optional")]],
        ["Verdict", (check) => badge(check.verdict)],
        ["Expected", (check) => check.expected, "prose"],
        ["Found", (check) => check.found, "prose"],
      ],
    ),
  );
  return [
    card(
      {
        title: "Attestation",
        about: ["Signed by the machine and judged on ", time(attestation.created_at)],
        actions: save,
      },
      tiles(
        ["Verdict", badge(verdict), `${passed} of ${checks.length} checks passed`],
        ["Sold as", attestation.sku],
        ["GPUs", gpus.length, attestation.gpus_changed && "Changed since the last attestation"],
        ["Driver", driver_version ?? "Not seen"],
      ),
    ),
    verdict !== "pass" && checkList,
    h(
      "div",
      { class: "columns" },
      gpus.length > 1 &&
        card({ title: "Links between GPUs", about: "NV18 is a bond of 18 NVLinks." }, matrix(gpus)),
      card(
        { title: "GPUs" },
        table(gpus, "No GPU was seen.", [
          ["GPU", (gpu) => gpu.index],
          ["Card", (gpu) => [gpu.name, note(code(gpu.uuid))]],
          ["Memory", (gpu) => gpu.memory_mib && `${count(gpu.memory_mib)}\u00a0MiB`, "number"],
        ]),
      ),
    ),
    verdict === "pass" && checkList,
  ];
}

/** @param {Api["HardwareGpu"][]} gpus */
function matrix(gpus) {
  /** @param {number | null} links @param {boolean} isSelf */
  function cell(links, isSelf) {
    if (isSelf) return h("td", { class: "self" });
    return h("td", { class: links ? "nvlink" : null }, links ? `NV${links}` : links === 0 ? "PCIe" : "?");
  }
  const head = gpus.map((gpu) => h("th", { scope: "col" }, gpu.index));
  const rows = gpus.map((gpu, row) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, gpu.index),
      gpu.nvlinks.map((links, column) => cell(links, row === column)),
    ),
  );
  return h(
    "div",
    { class: "matrix", tabindex: 0, role: "group", "aria-label": "Link matrix" },
    h("table", {}, h("thead", {}, h("tr", {}, h("th", { scope: "col" }, "GPU"), head)), h("tbody", {}, rows)),
  );
}
