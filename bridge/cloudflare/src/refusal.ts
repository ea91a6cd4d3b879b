// The protocol's typed errors, and how they cross from a Durable Object to its caller.

export const STATUS = {
  invalid_request: 400,
  invalid_cwd: 400,
  unauthorized: 401,
  not_found: 404,
  lease_busy: 409,
  lease_limit: 409,
  lease_lost: 410,
  too_large: 413,
  unsupported: 422,
  internal_error: 500,
  starting: 503,
  no_capacity: 503,
  unavailable: 503,
} as const;

export type ErrorCode = keyof typeof STATUS;

export interface ErrorBody {
  error: ErrorCode;
  message: string;
  hint?: string;
}

export class Refusal extends Error {
  readonly body: ErrorBody;

  constructor(error: ErrorCode, message: string, hint?: string) {
    super(message);
    this.body = { error, message, hint };
  }
}

export function invalid(message: string): Refusal {
  return new Refusal("invalid_request", message);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Quotes a value from outside for a message, which it must not flood. */
export function shown(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 80).toWellFormed());
  if (typeof value === "object" && value) return Array.isArray(value) ? "a list" : "an object";
  return String(value);
}

/** What to tell a client about anything that was thrown. */
export function bodyOf(error: unknown): ErrorBody {
  if (error instanceof Refusal) return error.body;
  console.error(error);
  return { error: "internal_error", message: `the bridge failed: ${messageOf(error)}` };
}

/** A result as plain data, since a thrown error loses its class between objects. */
export type Outcome<T> = { value: T } | { refusal: ErrorBody };

export async function outcomeOf<T>(work: Promise<T>): Promise<Outcome<T>> {
  try {
    return { value: await work };
  } catch (error) {
    return { refusal: bodyOf(error) };
  }
}

/** Awaits a call to a Durable Object, which an eviction or a deploy may cut off at any time. */
export async function reach<T>(call: Promise<T>): Promise<T> {
  try {
    return await call;
  } catch (error) {
    throw new Refusal("unavailable", `the bridge's records can't be reached: ${messageOf(error)}`);
  }
}

/** The inverse of `outcomeOf`, for the caller. */
export async function valueOf<T>(call: Promise<Outcome<T>>): Promise<T> {
  const outcome = await reach(call);
  if ("value" in outcome) return outcome.value;
  throw new Refusal(outcome.refusal.error, outcome.refusal.message, outcome.refusal.hint);
}
