// What goes wrong in the Worker itself, and the log that it goes to.

import type { ErrorBody } from "./messages.generated.ts";

export class Refusal extends Error {
  readonly body: ErrorBody;

  constructor(body: ErrorBody) {
    super(body.message);
    this.body = body;
  }
}

/** Half a surrogate pair is valid JSON to JavaScript, but not to the core. */
export function messageOf(error: unknown): string {
  return (error instanceof Error ? error.message : String(error)).slice(0, 500).toWellFormed();
}

/** One line of JSON, whose fields Workers Logs can search by. */
export function log(level: "info" | "warn" | "error", event: string, fields: object): void {
  console[level](JSON.stringify({ level, event, ...fields }));
}

/** What to tell a client about anything that was thrown. */
export function bodyOf(error: unknown): ErrorBody {
  if (error instanceof Refusal) return error.body;
  log("error", "bridge_failed", { message: messageOf(error) });
  return { error: "internal_error", message: `the bridge failed: ${messageOf(error)}` };
}

export function unavailable(message: string): Refusal {
  return new Refusal({ error: "unavailable", message });
}

/** Awaits a call to a Durable Object, which an eviction or a deploy may cut off at any time. */
export async function reach<T>(call: Promise<T>): Promise<T> {
  try {
    return await call;
  } catch (error) {
    throw unavailable(`the bridge's records can't be reached: ${messageOf(error)}`);
  }
}

/** The result of `work`, or a failure once `ms` have passed. The work itself goes on. */
export async function within<T>(ms: number, work: Promise<T>): Promise<T> {
  const late = Promise.withResolvers<never>();
  const timer = setTimeout(() => {
    late.reject(unavailable("there was no answer in time"));
  }, ms);
  try {
    return await Promise.race([work, late.promise]);
  } finally {
    clearTimeout(timer);
  }
}
