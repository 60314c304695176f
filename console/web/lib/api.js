// Calls to the API, with the token that this tab holds.

import { setClock } from "./clock.js";

const TOKEN = "glacis-token";
/** How long an answer may take. A write can wait for blocklists, and a download can be large. */
const PATIENCE_MS = { read: 8000, other: 45_000 };

/**
 * @typedef {object} Options
 * @property {string} [why] For the audit log.
 * @property {string} [tag] The write is made only if its object still has this ETag.
 * @property {boolean} [isNew] The write is made only if its object does not exist.
 * @property {boolean} [isSlow]
 */

/**
 * The Idempotency-Key of each POST whose answer was lost, by its path and body. Sending the same again then adds nothing.
 * @type {Map<string, string>}
 */
const unanswered = new Map();
let lastPostAt = 0;
/** A form that is opened later than this after a lost answer is a new request, and no second try. */
const RETRY_WITHIN_MS = 60_000;

export function forgetOldAttempts() {
  if (Date.now() - lastPostAt > RETRY_WITHIN_MS) unanswered.clear();
}

/** The API is beside the console, also behind a proxy that adds a prefix. */
export const API_URL = new URL("..", location.href).href.replace(/\/$/, "");

export class Problem extends Error {
  /** @param {string} detail @param {number} status 0 if there was no answer. @param {string} [code] */
  constructor(detail, status, code) {
    super(detail);
    this.status = status;
    this.code = code;
  }
}

export const heldToken = () => sessionStorage.getItem(TOKEN);

/** @param {string | null} token */
export function keepToken(token) {
  unanswered.clear();
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

/**
 * Parameters fill the route's `{…}`, and the rest go into the query.
 * @param {Method} method @param {string} route @param {unknown} params
 * @param {unknown} [body] @param {Options} [options]
 */
async function request(method, route, params, body, { why, tag, isNew, isSlow } = {}) {
  const query = new URLSearchParams(Object.entries(params ?? {}).filter(([, value]) => value != null));
  const path = route.replace(/\{(\w+)\}/g, (_, name) => {
    const value = query.get(name) ?? "";
    // A browser would resolve these, and so call another route.
    if (/^\.{0,2}$/.test(value)) throw new Problem(`"${value}" cannot be the ${name}`, 400);
    query.delete(name);
    return encodeURIComponent(value);
  });
  const headers = new Headers({ Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` });
  if (body !== undefined) headers.set("Content-Type", "application/json");
  // A header is bytes, which the API reads as UTF-8.
  if (why) headers.set("Glacis-Reason", String.fromCharCode(...new TextEncoder().encode(why)));
  if (tag) headers.set("If-Match", tag);
  if (isNew) headers.set("If-None-Match", "*");
  const sent = JSON.stringify(body);
  const attempt = `${path} ${sent}`;
  if (method === "post") {
    const key = unanswered.get(attempt) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
    unanswered.set(attempt, key);
    lastPostAt = Date.now();
    headers.set("Idempotency-Key", key);
  }
  const signal = AbortSignal.timeout(method === "get" && !isSlow ? PATIENCE_MS.read : PATIENCE_MS.other);
  const url = `${API_URL}${path}${query.size ? `?${query}` : ""}`;
  /** @returns {never} */
  function lost() {
    const outcome =
      method === "get" ? "" : " The change may or may not have been made. It is safe to try again.";
    throw new Problem(`The API does not answer.${outcome}`, 0);
  }
  const response = await fetch(url, { method: method.toUpperCase(), headers, body: sent, signal }).catch(
    lost,
  );
  setClock(response.headers.get("Date"));
  const blob = await response.blob().catch(lost);
  // A proxy's 5xx does not tell whether the API made the change.
  if (response.status < 500) unanswered.delete(attempt);
  const state = response.headers.get("Glacis-State");
  if (state) {
    // This write may have undone the lost one, whose first answer would then be untrue.
    unanswered.clear();
    dispatchEvent(new CustomEvent("written", { detail: state }));
  }
  const json = async () => (blob.size ? JSON.parse(await blob.text()) : undefined);
  if (response.ok) return { blob, json, tag: response.headers.get("ETag") ?? undefined };
  if (response.status === 401 && path !== "/v1/sign-in") dispatchEvent(new Event("unauthorized"));
  const problem = await json().catch(() => undefined);
  throw new Problem(
    problem?.detail ?? `The API answered with status ${response.status}.`,
    response.status,
    problem?.code,
  );
}

/**
 * @template {Method} M @template {Route<M>} R
 * @param {M} method @param {R} route @param {Params<M, R>} [params] @param {Sent<M, R>} [body] @param {Options} [options]
 * @returns {Promise<Answer<M, R>>}
 */
export async function send(method, route, params, body, options) {
  return (await request(method, route, params, body, options)).json();
}

/**
 * An object, with the ETag for a write that depends on it.
 * @template {Route<"get">} R @param {R} route @param {Params<"get", R>} params
 * @returns {Promise<{current: Answer<"get", R>, tag?: string}>}
 */
export async function tagged(route, params) {
  const { json, tag } = await request("get", route, params);
  return { current: await json(), tag };
}

/** An answer that is plain text. @template {Route<"get">} R @param {R} route @param {Params<"get", R>} params */
export const getText = async (route, params) => (await request("get", route, params)).blob.text();

/** @template {Route<"get">} R @param {R} route @param {Params<"get", R>} [params] */
export const get = (route, params) => send("get", route, params);

/**
 * @template {Route<"get">} R
 * @param {R} route @param {Params<"get", R> | undefined} params @param {number} limit @param {string} [cursor]
 * @returns {Promise<{items: Item<R>[], next_cursor?: string}>}
 */
export async function page(route, params, limit, cursor) {
  return (await request("get", route, Object.assign({ limit, cursor }, params))).json();
}

/** Every item of a list. @template {Route<"get">} R @param {R} route @param {Params<"get", R>} [params] */
export async function all(route, params) {
  let last = await page(route, params, 1000);
  const items = last.items;
  while (last.next_cursor) {
    last = await page(route, params, 1000, last.next_cursor);
    items.push(...last.items);
  }
  return items;
}

/** For `catch`, where a thing may not exist. @param {unknown} error */
export function orNothing(error) {
  if (error instanceof Problem && error.status === 404) return undefined;
  throw error;
}

/** Saves an answer as a file. @template {Route<"get">} R @param {string} name @param {R} route @param {Params<"get", R>} params */
export async function download(name, route, params) {
  const url = URL.createObjectURL((await request("get", route, params, undefined, { isSlow: true })).blob);
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
