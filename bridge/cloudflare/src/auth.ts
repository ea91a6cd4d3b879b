// Checks the bearer token.

import { Refusal } from "./failure.ts";

export interface Secrets {
  BRIDGE_AUTH_TOKEN?: string;
  /** A second valid token, for rotating without downtime. */
  BRIDGE_AUTH_TOKEN_NEXT?: string;
}

const utf8 = new TextEncoder();

export function hasToken(request: Request, secrets: Secrets): boolean {
  const given = /^bearer +(.+)$/i.exec(request.headers.get("authorization") ?? "")?.[1] ?? "";
  const current = matches(given, secrets.BRIDGE_AUTH_TOKEN);
  const next = matches(given, secrets.BRIDGE_AUTH_TOKEN_NEXT);
  return current || next;
}

export function authenticate(request: Request, secrets: Secrets): void {
  if (hasToken(request, secrets)) return;
  throw new Refusal({
    error: "unauthorized",
    message: "the bearer token is missing or wrong",
    hint: "bridgeAuthToken must equal the Worker's secret; set that with `npx wrangler secret put BRIDGE_AUTH_TOKEN`",
  });
}

/** An empty secret matches nothing. A pasted one may end in a line break, which no header can. */
function matches(given: string, secret = ""): boolean {
  const theirs = utf8.encode(given);
  const ours = utf8.encode(secret.trim());
  const sameLength = theirs.length === ours.length;
  const same = crypto.subtle.timingSafeEqual(theirs, sameLength ? ours : theirs);
  return same && sameLength && ours.length > 0;
}
