// Sends requests to the runner in a container.

import type { LeaseContainer } from "./container.ts";
import { messageOf, unavailable } from "./failure.ts";
import { readBody } from "./http.ts";
import { constants, type Outcome, type RunnerCall } from "./messages.generated.ts";

/** Which runner a request is for, and whose it is. */
export interface Address {
  key: string;
  bootId: string | null;
  holder?: number | null;
}

/** Sends no headers but `init`'s and the address, so the bridge's token stays out of the container. */
export function send(
  container: LeaseContainer,
  { key, bootId, holder }: Address,
  path: string,
  init: Pick<RequestInit, "method" | "body" | "signal" | "headers">,
): Promise<Response> {
  const headers = new Headers(init.headers);
  headers.set("evermore-runner-key", key);
  if (bootId !== null) headers.set("evermore-boot-id", bootId);
  if (holder != null) headers.set("evermore-holder", String(holder));
  return container.fetch(path, { ...init, headers });
}

/** A request of the core's own, whose answer the core reads. */
export async function call(
  container: LeaseContainer,
  key: string,
  { path, body, bootId, timeoutMs }: RunnerCall,
): Promise<Outcome> {
  const method = body === null ? "GET" : "POST";
  const signal = AbortSignal.timeout(timeoutMs);
  try {
    const response = await send(container, { key, bootId }, path, { method, body, signal });
    const answer = await readBody(response, constants.maxBodyBytes);
    return { kind: "answered", status: response.status, body: await answer.text() };
  } catch (error) {
    throw unavailable(messageOf(error));
  }
}
