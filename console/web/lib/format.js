// Numbers, times and the API's words, for people.

import { now } from "./clock.js";
import { h } from "./dom.js";

const PREFIXES = ["", "k", "M", "G", "T", "P", "E"];
const AGO = new Intl.RelativeTimeFormat("en", { style: "short" });
const ACRONYMS =
  /\b(syn|ack|rst|tcp|udp|icmp|gre|ntp|dns|ssdp|cldap|snmp|gpu|ecc|mig|ram|nic|p2p|ddos|smtp)\b/g;
const ADDRESS = /((?:\b\d{1,3}(?:\.\d{1,3}){3}\b|\b[\da-f]{1,4}(?::[\da-f]{0,4}){2,7})(?:\/\d{1,3})?)/;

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

/** In its two largest units. @param {string} from @param {string | null} [to] Now, if there is none. */
export function duration(from, to) {
  let left = Math.round(Math.max(0, (to ? Date.parse(to) : now()) - Date.parse(from)) / 1000);
  const parts = Object.entries({ day: 86_400, hour: 3600, minute: 60, second: 1 }).map(([unit, size]) => {
    const value = Math.floor(left / size);
    left -= value * size;
    return value > 0 && value.toLocaleString("en", { style: "unit", unit });
  });
  const largest = parts.findIndex(Boolean);
  return largest < 0
    ? "under 1 sec"
    : parts
        .slice(largest, largest + 2)
        .filter(Boolean)
        .join(" ");
}

/** In the reader's time zone. @param {string | number} at */
export const moment = (at) => new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** @param {string | null | undefined} at */
export const time = (at) => at && h("time", { datetime: at, title: at }, moment(at));

/** @param {string} at */
function age(at) {
  const [value, unit] = roughly(Math.max(0, now() - Date.parse(at)) / 1000);
  return AGO.format(-value, unit);
}

/** It goes on ageing while it is shown. @param {string | null | undefined} at */
export const ago = (at) => at && h("time", { class: "ago", datetime: at, title: at }, age(at));

setInterval(() => {
  for (const time of document.querySelectorAll("time.ago"))
    time.textContent = age(time.getAttribute("datetime") ?? "");
}, 5000);

/** Lets the IP addresses in a text wrap only after a colon. @param {Content} content @returns {Content} */
export function unbroken(content) {
  if (Array.isArray(content)) return content.map(unbroken);
  if (typeof content !== "string") return content;
  /** @param {string} address */
  const groups = (address) =>
    address.split(/(?<=:)(?!:)/).map((group, index) => [index > 0 && h("wbr"), group]);
  return content
    .split(ADDRESS)
    .map((piece, index) => (index % 2 ? h("span", { class: "address" }, groups(piece)) : piece));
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

/** The items of a field that takes several, also as pasted from JSON. @param {string} text */
export const items = (text) => text.split(/[\s,;"'“”[\]]+/).filter(Boolean);

/** The same for a field with one to a line. @param {string} text */
export const lines = (text) => text.split(/\r?\n/).filter((line) => line.trim());

/** The number in a field that may be empty. @param {string} text */
export const number = (text) => (text ? Number(text) : null);

/** A field's `80` or `5000-5100`. @param {string} text */
export function span(text) {
  const [first, last = first] = text.split("-").map(Number);
  return text ? { first, last } : null;
}
