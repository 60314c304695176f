// Who is signed in.

import { get, keepToken, send } from "./api.js";
import { editors } from "./dom.js";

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

/** Trades the code of a sign-in link for a session. @param {string} code */
export async function useLink(code) {
  signOut();
  keepToken((await send("post", "/v1/sign-in", {}, { code })).token);
  await identify();
}

export function signOut() {
  editors.clear();
  keepToken(null);
  me = undefined;
}
