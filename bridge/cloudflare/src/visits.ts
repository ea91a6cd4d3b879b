// Takes a request for a preview, or for a lease's ingress, to the Durable Object of its lease.

import { ask, responseOf } from "./ask.ts";
import { hasToken } from "./auth.ts";
import { call } from "./core.ts";
import { type Addressed, type Env, writePassing } from "./env.ts";
import { bodyOf, reach } from "./failure.ts";
import { showVisitor, UNTOUCHED } from "./http.ts";
import { constants, type Visit } from "./messages.generated.ts";

const MOST_REDIRECTS = 1000;
/** Where earlier visits were sent, the oldest first. Their leases still check every one. */
const redirects = new Map<string, Addressed>();
/** The latest host name that was no preview's, which spares commands a call of the core. */
let ownHost: string | undefined;

export function visitOf(request: Request, env: Env): Visit | null {
  const { host } = new URL(request.url);
  if (host === ownHost && !request.headers.has(constants.ingressHeader)) return null;
  const headers = new Headers(request.headers);
  if (hasToken(request, env)) headers.delete("authorization");
  const visit = call("visit", { host, headers: [...headers] });
  if (!visit) ownHost = host;
  return visit;
}

export async function serveVisit(request: Request, env: Env, visit: Visit): Promise<Response> {
  try {
    const lease = await findLease(env, visit);
    if (lease instanceof Response) return lease;
    const { method, body, signal } = request;
    // Parsing resolves every form of `..`, which would otherwise lead to the runner's own routes.
    const { host, pathname, protocol, search } = new URL(request.url);
    const path = `/preview${pathname}${search}`;
    const headers = writePassing(new Headers(visit.headers), { ...lease, path, port: visit.port });
    // workerd would take the runner's "100 Continue" for its whole reply.
    headers.delete("expect");
    headers.set("x-forwarded-host", host);
    headers.set("x-forwarded-proto", protocol.slice(0, -1));
    const init = { method, headers, body, signal, ...UNTOUCHED };
    return await reach(env.SANDBOX.getByName(lease.id).fetch(`http://lease${path}`, init));
  } catch (error) {
    return showVisitor(call("refuse", { path: "", error: bodyOf(error) }));
  }
}

/** Where the object that is asked first sends this visit, or the page that refuses it. */
async function findLease(env: Env, visit: Visit): Promise<Addressed | Response> {
  const key = JSON.stringify([visit.id, visit.request]);
  const known = redirects.get(key);
  if (known) return known;
  const { reply } = await ask(env, visit);
  if (reply.kind !== "redirect" && reply.kind !== "relay") return showVisitor(responseOf(reply));
  const { id, request } = reply.kind === "redirect" ? reply : visit;
  const lease = { id, request };
  if (redirects.size >= MOST_REDIRECTS) redirects.delete(redirects.keys().next().value ?? "");
  redirects.set(key, lease);
  return lease;
}
