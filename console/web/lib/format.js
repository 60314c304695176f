// Numbers, times and the API's words, for people.

import { h } from "./dom.js";

const PREFIXES = ["", "k", "M", "G", "T", "P", "E"];
const AGO = new Intl.RelativeTimeFormat("en", { style: "short" });
const ACRONYMS =
  /\b(syn|ack|rst|tcp|udp|icmp|gre|ntp|dns|ssdp|cldap|snmp|gpu|ecc|mig|ram|nic|p2p|ddos|smtp)\b/g;

/** @param {number} value @param {string} unit */
function scaled(value, unit) {
  const rounded = Number(value.toPrecision(3));
  const power = rounded < 1 ? 0 : Math.min(Math.floor(Math.log10(rounded) / 3), PREFIXES.length - 1);
  return `${Number((rounded / 1000 ** power).toFixed(2))}\u00a0${PREFIXES[power]}${unit}`;
}

/** @param {number} value */
export const bytes = (value) => scaled(value, "B");
/** @param {number} value */
export const bitRate = (value) => scaled(value, "bit/s");
/** @param {number} value */
export const packetRate = (value) => scaled(value, "pps");
/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/** @param {number} seconds @returns {[number, "second" | "minute" | "hour" | "day"]} */
function roughly(seconds) {
  if (seconds < 90) return [Math.round(seconds), "second"];
  if (seconds < 5400) return [Math.round(seconds / 60), "minute"];
  return seconds < 172_800 ? [Math.round(seconds / 3600), "hour"] : [Math.round(seconds / 86_400), "day"];
}

/** @param {string} from @param {string | null} [to] Now, if there is none. */
export function duration(from, to) {
  const [value, unit] = roughly(Math.max(0, (to ? Date.parse(to) : Date.now()) - Date.parse(from)) / 1000);
  return value.toLocaleString("en", { style: "unit", unit });
}

/** In the reader's time zone. @param {string | number} at */
export const moment = (at) => new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** @param {string | null | undefined} at */
export const time = (at) => at && h("time", { datetime: at, title: at }, moment(at));

/** @param {string | null | undefined} at */
export function ago(at) {
  if (!at) return null;
  const [value, unit] = roughly(Math.max(0, Date.now() - Date.parse(at)) / 1000);
  return h("time", { datetime: at, title: at }, AGO.format(-value, unit));
}

/** `ntp_reflection` as "NTP reflection". @param {string} name */
export function words(name) {
  const text = name
    .replaceAll("_", " ")
    .replace(ACRONYMS, (word) => word.toUpperCase())
    .replace("nvlink", "NVLink")
    .replace("nvme", "NVMe")
    .replace("pcie", "PCIe");
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** The items of a field that takes several. @param {string} text */
export const items = (text) => text.split(/[\s,]+/).filter(Boolean);
