// The API's time. The browser's own may be minutes off, and ages are reckoned from the API's timestamps.

/** A `Date` header has whole seconds and takes a while to arrive, so a smaller difference is none. */
const TOLERANCE_MS = 2000;
let offset = 0;

export const now = () => Date.now() + offset;

/** @param {string | null} date The `Date` header of an answer. */
export function setClock(date) {
  const difference = Date.parse(date ?? "") - Date.now();
  if (Math.abs(difference - offset) > TOLERANCE_MS) offset = difference;
}

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
