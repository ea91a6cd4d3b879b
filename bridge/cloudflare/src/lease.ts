// Every decision about the leases of one id. Pure: it does no I/O, and time is an argument.

import type { Limits } from "./limits.ts";
import type { InstanceType } from "./messages.ts";
import { invalid, Refusal } from "./refusal.ts";

export type Owner = Record<string, string | null>;
export type EndReason = "destroyed" | "expired" | "abandoned" | "idle" | "lost" | "failed";

/** What a client that joins a lease may change about it. */
interface Terms {
  owner: Owner;
  cwd: string;
  held: boolean;
  keepAlive: boolean;
  sleepAfterMs: number;
  expiresAt: number | null;
}

export interface Acquire extends Terms {
  generation: string;
  reusable: boolean;
  instanceType: InstanceType;
  internet: boolean;
}

export interface LeaseRecord extends Omit<Acquire, "cwd" | "held"> {
  id: string;
  /** How many times it has been joined or resumed. */
  turn: number;
  state: "starting" | "running" | "ending" | "ended";
  endReason: EndReason | null;
  remoteCwd: string;
  /** The operator's limit, kept here so that it still holds if the variable turns to nonsense. */
  maxIdleMs: number;
  createdAt: number;
  lastActiveAt: number;
  /** The last request or renewal: unlike `lastActiveAt`, never moved by the runner's word. */
  lastHeardAt: number;
  heldUntil: number | null;
  /** The generations that the latest acquires to join it proposed, by which a repeat is known. */
  joiners?: string[];
}

/** All that is known of one lease id. */
export interface Ledger {
  /** Its latest lease. */
  lease: LeaseRecord | null;
  /** Generations that must not start again, oldest first. */
  ended: string[];
  /** When all this may be forgotten, if nothing is live by then. */
  forgetAt: number;
}

export const EMPTY_LEDGER: Ledger = { lease: null, ended: [], forgetAt: 0 };
export const REMEMBER_MS = 24 * 3_600_000;
const REMEMBERED_GENERATIONS = 16;
const REMEMBERED_JOINERS = 4;
/** How long after a client was last heard from the runner's "I am busy" is believed. */
const TRUST_MS = 24 * 3_600_000;

/** The lease that still takes requests, if it has this generation. Null names the current one. */
export function openLease({ lease }: Ledger, generation: string | null): LeaseRecord | null {
  const open = lease?.state === "starting" || lease?.state === "running";
  return open && (generation ?? lease.generation) === lease.generation ? lease : null;
}

export function leaseLost({ lease }: Ledger, generation: string | null): Refusal {
  const known = lease?.endReason && (generation ?? lease.generation) === lease.generation;
  const message = known
    ? `the lease ${lease.id} has ended (${String(lease.endReason)})`
    : "that lease has ended, or never existed";
  return new Refusal("lease_lost", message, "acquire a new lease");
}

/**
 * The next step of an acquire: `create` a lease, wait for its `start`, `join` the running one,
 * or `replace` one that is ending or of the wrong kind. Throws if it is refused.
 */
export function planAcquire(ledger: Ledger, wish: Acquire, now: number) {
  if (ledger.ended.includes(wish.generation)) throw leaseLost(ledger, wish.generation);
  if (wish.expiresAt !== null && wish.expiresAt <= now) {
    throw invalid(`expiresAt is ${now - wish.expiresAt} ms in the past, by the bridge's clock`);
  }
  const lease = openLease(ledger, null);
  if (!lease) return ledger.lease?.state === "ending" ? "replace" : "create";
  if (lease.generation !== wish.generation) {
    if (!lease.reusable || !wish.reusable) {
      throw invalid(
        `the id ${lease.id} belongs to a live lease, and only reusable ones are shared`,
      );
    }
    const alike = lease.instanceType === wish.instanceType && lease.internet === wish.internet;
    if (!alike) return "replace";
  }
  return lease.state === "starting" ? "start" : "join";
}

export function created(id: string, wish: Acquire, limits: Limits, now: number): LeaseRecord {
  const { generation, reusable, instanceType, internet } = wish;
  return {
    ...{ id, generation, reusable, instanceType, internet },
    ...{ turn: 0, state: "starting", endReason: null, createdAt: now },
    ...agreed(wish, limits, now),
  };
}

/** A late repeat of an acquire must not undo a later client's terms. */
export function joined(
  lease: LeaseRecord,
  wish: Acquire,
  limits: Limits,
  now: number,
): LeaseRecord {
  const earlier = lease.joiners ?? [];
  if (wish.generation === lease.generation || earlier.includes(wish.generation)) {
    return touched(renewed(lease, limits, now), now);
  }
  const joiners = [...earlier, wish.generation].slice(-REMEMBERED_JOINERS);
  return { ...lease, ...agreed(wish, limits, now), turn: lease.turn + 1, joiners };
}

/** The part of a record that follows from the terms of an acquire. */
function agreed(terms: Terms, limits: Limits, now: number) {
  const { owner, keepAlive, sleepAfterMs, expiresAt } = terms;
  return {
    ...{ owner, keepAlive, sleepAfterMs, expiresAt },
    remoteCwd: terms.cwd,
    maxIdleMs: limits.maxIdleMs,
    heldUntil: terms.held ? now + limits.holdMs : null,
    lastActiveAt: now,
    lastHeardAt: now,
  };
}

/** A slow start uses up neither the hold nor the idle time. */
export function started(lease: LeaseRecord, limits: Limits, now: number): LeaseRecord {
  return { ...touched(renewed(lease, limits, now), now), state: "running" };
}

export function touched(lease: LeaseRecord, now: number): LeaseRecord {
  return { ...lease, lastActiveAt: now, lastHeardAt: now };
}

export function renewed(lease: LeaseRecord, limits: Limits, now: number): LeaseRecord {
  const heldUntil = lease.heldUntil === null ? null : now + limits.holdMs;
  return { ...lease, heldUntil, lastHeardAt: now };
}

export function resumed(
  lease: LeaseRecord,
  held: boolean,
  limits: Limits,
  now: number,
): LeaseRecord {
  const heldUntil = held ? now + limits.holdMs : lease.heldUntil;
  return { ...touched(lease, now), turn: lease.turn + 1, heldUntil };
}

export function kept(lease: LeaseRecord, now: number): LeaseRecord {
  return { ...touched(lease, now), heldUntil: null };
}

/** Takes in the runner's word on how long it has been idle, as far as that is believed. */
export function reported(lease: LeaseRecord, idleMs: number, now: number): LeaseRecord {
  const activeAt = Math.min(now - idleMs, lease.lastHeardAt + TRUST_MS);
  return { ...lease, lastActiveAt: Math.max(lease.lastActiveAt, activeAt) };
}

/** Refuses a request that was made before the lease's latest join or resume. */
export function checkTurn(lease: LeaseRecord | null, turn: number | null): void {
  if (lease && turn !== null && turn !== lease.turn) {
    throw new Refusal("lease_busy", `the lease ${lease.id} is in turn ${lease.turn}, not ${turn}`);
  }
}

/** Refuses a conditional destroy of a lease that is in use. */
export function checkUnused(
  lease: LeaseRecord,
  idleMs: number,
  running: boolean,
  now: number,
): void {
  const use = [
    lease.heldUntil !== null && "is held by a client",
    lease.reusable && "is kept for reuse",
    lease.state === "starting" && "is starting",
    running && "is running a command",
    now - lease.lastActiveAt < idleMs && `was active ${now - lease.lastActiveAt} ms ago`,
  ].find(Boolean);
  if (use) throw new Refusal("lease_busy", `the lease ${lease.id} ${use}`);
}

/** Counts a generation as ended, whether or not it ever ran. */
export function buried(ledger: Ledger, generation: string, now: number): Ledger {
  const ended = [...ledger.ended.filter((other) => other !== generation), generation];
  return { ...ledger, ended: ended.slice(-REMEMBERED_GENERATIONS), forgetAt: now + REMEMBER_MS };
}

/** Decides the end of the open lease. One that never started may be acquired again. */
export function ending(ledger: Ledger, endReason: EndReason, now: number): Ledger {
  const lease = openLease(ledger, null);
  if (!lease) return ledger;
  // A late repeat of an acquire that joined it would otherwise start a sandbox for nobody.
  const over = endReason === "failed" ? [] : [...(lease.joiners ?? []), lease.generation];
  const rest = over.reduce((soFar, generation) => buried(soFar, generation, now), ledger);
  return { ...rest, lease: { ...lease, state: "ending", endReason } };
}

/** Records the proof that the sandbox is gone. */
export function ended(ledger: Ledger, now: number): Ledger {
  if (ledger.lease?.state !== "ending") return ledger;
  const lease: LeaseRecord = { ...ledger.lease, state: "ended", heldUntil: null };
  return { ...ledger, lease, forgetAt: now + REMEMBER_MS };
}
