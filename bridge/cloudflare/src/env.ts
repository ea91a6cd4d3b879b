// The bindings that wrangler.jsonc provides, by what each object lets the others call.

import type { Secrets } from "./auth.ts";
import type { CoreResponse, LeaseRequest, Listing } from "./messages.ts";

/** A lease as the register keeps it. */
export interface Entry {
  id: string;
  /** Grows with every save, so that old news is told from new. */
  revision: number;
  live: boolean;
  /** Only the core reads it. */
  record: string;
}

/** The header of a request to a lease's object that holds its `Relay`, as JSON. */
export const RELAY_HEADER = "evermore-relay";

export interface SandboxObject extends Rpc.DurableObjectBranded {
  ask(id: string, ticket: number, request: LeaseRequest): Promise<CoreResponse>;
  hangUp(id: string, ticket: number): void;
  report(id: string): Promise<Entry | null>;
}

export interface RegisterObject extends Rpc.DurableObjectBranded {
  admit(entry: Entry, maxLeases: number): Promise<boolean>;
  update(entry: Entry): void;
  countLive(): number;
  list(listing: Listing): Promise<CoreResponse>;
}

export interface Env extends Secrets {
  SANDBOX: DurableObjectNamespace<SandboxObject>;
  REGISTER: DurableObjectNamespace<RegisterObject>;
}

/** The bridge's one register. */
export function registerOf(env: Env): DurableObjectStub<RegisterObject> {
  return env.REGISTER.getByName("register");
}

/** Names a request among those that wait on one lease. */
export function newTicket(): number {
  return Math.floor(Math.random() * Number.MAX_SAFE_INTEGER);
}
