// Calls to the API, with the token that this tab holds.

const TOKEN = "glacis-token";

/** The API is beside the console, also behind a proxy that adds a prefix. */
export const API_URL = new URL("..", location.href).href.replace(/\/$/, "");

export class Problem extends Error {
  /** @param {string} detail @param {number} status */
  constructor(detail, status) {
    super(detail);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** @param {string | null} token */
export function keepToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

/**
 * Parameters fill the route's `{…}`, and the rest go into the query.
 * @param {Method} method @param {string} route @param {unknown} params
 * @param {unknown} [body] @param {string} [why]
 */
async function request(method, route, params, body, why) {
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
  const options = { method: method.toUpperCase(), headers, body: JSON.stringify(body) };
  const response = await fetch(`${API_URL}${path}${query.size ? `?${query}` : ""}`, options).catch(() => {
    throw new Problem("The API cannot be reached. Try again in a moment.", 0);
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const problem = await response.json().catch(() => ({}));
  throw new Problem(problem.detail ?? `The API answered with status ${response.status}.`, response.status);
}

/**
 * @template {Method} M @template {Route<M>} R
 * @param {M} method @param {R} route @param {Params<M, R>} [params] @param {Sent<M, R>} [body]
 * @param {string} [why] For the audit log.
 * @returns {Promise<Answer<M, R>>}
 */
export async function send(method, route, params, body, why) {
  const response = await request(method, route, params, body, why);
  return response.status === 204 ? /** @type {never} */ (undefined) : response.json();
}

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
  const url = URL.createObjectURL(await (await request("get", route, params)).blob());
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
