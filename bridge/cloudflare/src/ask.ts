// Gives a request to the Durable Object of its id.

import { type Addressed, type Answer, type Env, newTicket } from "./env.ts";
import { reach } from "./failure.ts";
import type { CoreResponse, LeaseRequest, Reply } from "./messages.generated.ts";

const PATIENT_TRIES = 20;
const PAUSE_MS = 500;

interface Manner {
  /** Makes a call that a deploy cuts off again, for one who repeats nothing. */
  patient?: boolean;
  /** Tells the lease of a client that has gone. */
  gone?: AbortSignal;
}

export async function ask(
  env: Env,
  { id, request }: Addressed,
  { patient, gone }: Manner = {},
): Promise<Answer> {
  const ticket = newTicket();
  // A stub that has failed once stays broken.
  const sandbox = () => env.SANDBOX.getByName(id);
  gone?.addEventListener("abort", () => void sandbox().hangUp(id, ticket));
  for (let tries = patient ? PATIENT_TRIES : 1; ; tries--) {
    try {
      return await reach<Answer>(sandbox().answer(id, ticket, request));
    } catch (error) {
      if (tries === 1 || gone?.aborted) throw error;
      await scheduler.wait(PAUSE_MS);
    }
  }
}

/** A request of the bridge's own. */
export function requestFor(
  action: LeaseRequest["action"],
  generation: string | null = null,
): LeaseRequest {
  return { dialect: "current", target: { generation, holder: null }, action };
}

/** For a reply that can be nothing else. */
export function responseOf(reply: Reply): CoreResponse {
  if (reply.kind !== "respond") throw new Error(`the core gave a ${reply.kind} for a response`);
  return reply;
}
