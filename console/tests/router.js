// Stands in for a site's router: reports a made-up day of traffic, and attacks.

import { call } from "./client.js";

const MINUTE_MS = 60_000;
const STEP_MINUTES = 10;
const FRAME_BYTES = 482;
/** An empty capture of Ethernet frames. */
export const SAMPLE = "d4c3b2a1020004000000000000000000ffff000001000000";

/** @param {number} minutes */
const before = (minutes) => new Date(Date.now() - minutes * MINUTE_MS).toISOString();

/**
 * @typedef {{id: string, vector: string, rule: string, began: number, ended?: number, gbps: number}} Flood
 * Its times are minutes ago.
 */

/** @param {Api["Lease"]} lease @param {Flood} flood */
export function reportAttack(lease, { id, vector, rule, began, ended, gbps }) {
  const rate = Math.round((gbps * 1e9) / 8 / FRAME_BYTES);
  const dropped_packets = Math.round(rate * 60 * (began - (ended ?? 0)));
  /** @type {Api["AttackReport"]} */
  const report = {
    id,
    router: "edge-1",
    lease: lease.id,
    direction: "inbound",
    started_at: before(began),
    ended_at: ended === undefined ? null : before(ended),
    reported_at: before(ended ?? 0),
    vectors: [vector],
    peak_packets_per_second: rate,
    peak_bits_per_second: gbps * 1e9,
    dropped_packets,
    dropped_bytes: dropped_packets * FRAME_BYTES,
    mode: "enforce",
    addresses: [{ prefix: `${lease.ipv4[0]}/32`, packets: dropped_packets }],
    top_source_ports: [{ protocol: "udp", port: 123, packets: dropped_packets }],
    rules: [
      { id: `${id}-rule`, action: "drop", text: rule, installed_at: before(began - 1 / 60), dropped_packets },
    ],
    sample: SAMPLE,
  };
  return call("POST", `sites/${lease.site}/attacks`, report);
}

/** @param {Api["Lease"]} lease @param {Flood[]} floods */
export async function reportDay(lease, floods) {
  const volume = () => ({ bytes: 0, packets: 0 });
  const [inbound, outbound, filtered] = [volume(), volume(), volume()];
  /** @param {Api["Volume"]} total @param {number} gbps */
  function add(total, gbps, frameBytes = 1270) {
    const bytes = Math.round((gbps * 1e9 * STEP_MINUTES * 60) / 8);
    total.bytes += bytes;
    total.packets += Math.round(bytes / frameBytes);
  }
  for (let minutes = 24 * 60 + STEP_MINUTES; minutes >= 0; minutes -= STEP_MINUTES) {
    const ripple = Math.sin(minutes / 13) * Math.sin(minutes / 31);
    add(inbound, 3 + Math.sin(minutes / 170) + ripple / 2 + 6 * Math.exp(-(((minutes - 1150) / 45) ** 2)));
    add(outbound, 10.5 + 4 * Math.cos((minutes - 330) / 230) + ripple);
    for (const { began, ended = 0, gbps } of floods)
      if (minutes < began && minutes >= ended) add(filtered, gbps, FRAME_BYTES);
    const ipv6 = { inbound: volume(), outbound: volume() };
    const drops = { reflection: filtered.packets };
    const leases = [{ lease: lease.id, ipv4: { inbound, outbound }, ipv6, filtered, drops }];
    await call("POST", `sites/${lease.site}/counters`, {
      router: "edge-1",
      instance: "1",
      at: before(minutes),
      leases,
    });
  }
  for (const flood of floods) await reportAttack(lease, flood);
}

/** Acknowledges all changes at a site as its router `edge-1`, and reports. @param {string} site @param {Api["Mode"]} mode */
export async function reportStatus(site, mode) {
  const { token } = await call("POST", "tokens", { role: "node", site });
  const { state } = await call("GET", "changes/latest");
  await call("GET", `feeds/sites/${site}?node=edge-1&after=${state}`, undefined, token);
  /** @type {Api["RouterStatus"]} */
  const status = {
    router: "edge-1",
    mode,
    has_state: true,
    jobs: { ddos: mode, smtp: mode, source: mode },
    attachments: [{ interface: "bond0", uplink: true, customer_port: true, xdp: "native" }],
  };
  await call("POST", `sites/${site}/status`, status, token);
}
