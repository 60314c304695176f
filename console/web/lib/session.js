// Who is signed in.

import { get, heldToken, keepToken, send } from "./api.js";
import { sleep } from "./clock.js";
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
  const { token } = await send("post", "/v1/sign-in", {}, { code }).catch((error) => {
    throw error.status === 0
      ? new Error("The API does not answer. Get a new link where you got this one.")
      : error;
  });
  signOut();
  keepToken(token);
  await identify();
}

/** A customer who came by a link has no token to paste into a second tab, so the first one hands its session on. */
const tabs = new BroadcastChannel("glacis-session");
tabs.addEventListener("message", ({ data }) => data === null && me?.session && tabs.postMessage(heldToken()));

/** Takes up the token that this tab holds or, for a link to an inner page, the session of another tab. */
export async function resume() {
  if (heldToken() === null && /^#\/(?!sign-in)./.test(location.hash)) {
    const offer = new Promise((resolve) =>
      tabs.addEventListener("message", ({ data }) => data && resolve(data)),
    );
    tabs.postMessage(null);
    keepToken((await Promise.race([offer, sleep(300)])) ?? null);
  }
  if (heldToken() !== null) await identify();
}

export function signOut() {
  editors.clear();
  keepToken(null);
  me = undefined;
}
