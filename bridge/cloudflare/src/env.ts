// The bindings that wrangler.jsonc provides, by what each object lets the others call.

import type { Secrets } from "./auth.ts";
import type * as messages from "./messages.generated.ts";

/** A lease or a snapshot as the register keeps it. */
export interface Entry {
  id: string;
  /** Grows with every change of slot, so that old news is told from new. */
  stamp: number;
  slot: messages.Slot | null;
  /** Only the core reads it. It holds no secret. */
  record: string | null;
}

/** An entry as its own object has it now. Only such an object knows the bridge's image. */
export interface Report extends Entry {
  image: string;
}

/** A request, and the id whose machine is to get it. */
export type Addressed = Pick<messages.Visit, "id" | "request">;

/** A request to a lease's object that may pass on to the runner: a client's, or a visitor's. */
export interface Passing extends Addressed {
  path: string;
  /** The port that a visitor wants. */
  port?: number;
}

/** Holds a `Passing`, as JSON. Cloudflare's logs hide a header with "secret" in its name. */
const RELAY_HEADER = "evermore-relay-secret";

export function writePassing(headers: Headers, passing: Passing): Headers {
  headers.set(RELAY_HEADER, encodeURI(JSON.stringify(passing)));
  return headers;
}

/** Takes it out of the headers, since a visitor's go on to the sandbox. */
export function takePassing(headers: Headers): Passing {
  const passing = JSON.parse(decodeURI(headers.get(RELAY_HEADER) ?? "")) as Passing;
  headers.delete(RELAY_HEADER);
  return passing;
}

export interface SandboxObject extends Rpc.DurableObjectBranded {
  answer(id: string, ticket: number, request: messages.LeaseRequest): Promise<Answer>;
  hangUp(id: string, ticket: number): void;
  describe(id: string): Promise<Report>;
  nextEra(era: number): Promise<number>;
}

export interface Answer {
  reply: messages.Reply;
  /** A verdict on outbound traffic holds for as long as this stays the same. */
  era: number;
}

export interface RegisterObject extends Rpc.DurableObjectBranded {
  takeSlot(entry: Entry, most: number): Promise<boolean>;
  freeSlot(entry: Entry): void;
  countRunning(): number;
  list(listing: messages.Listing): Promise<messages.CoreResponse>;
  listSnapshots(prefix: string): Promise<messages.CoreResponse>;
  meter(entries: messages.UsageEntry[]): void;
  spentOn(day: number): number;
  usage(query: messages.UsageQuery): Promise<messages.CoreResponse>;
}

export interface Env extends Secrets {
  SANDBOX: DurableObjectNamespace<SandboxObject>;
  REGISTER: DurableObjectNamespace<RegisterObject>;
}

/** Whose outbound traffic an intercept carries. Code in the sandbox has no say in it. */
export interface OutboundProps {
  id: string;
  generation: string;
}

/** The part of `ctx.exports` that is used. */
export interface Entrypoints {
  Outbound(options: { props: OutboundProps }): Fetcher;
}

/** The bridge's one register. */
export function registerOf(env: Env): DurableObjectStub<RegisterObject> {
  return env.REGISTER.getByName("register");
}

/** Names a request among those that wait on one lease. */
export function newTicket(): number {
  return Math.floor(Math.random() * Number.MAX_SAFE_INTEGER);
}
