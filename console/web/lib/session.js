// Who is signed in.

import { get, keepToken } from "./api.js";

/** @type {Api["Token"] | undefined} */
export let me;

export const isOperator = () => me?.role === "operator";

/** Finds out whose token the tab holds, and forgets it if it is of no use here. */
export async function identify() {
  const token = await get("/v1/whoami");
  if (token.role !== "operator" && token.role !== "customer") {
    signOut();
    throw new Error(`The console is for operators and customers, and this token has the role ${token.role}.`);
  }
  me = token;
}

export function signOut() {
  keepToken(null);
  me = undefined;
}
