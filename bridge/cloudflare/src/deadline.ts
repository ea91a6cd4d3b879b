// When a lease ends, and when its Durable Object must wake. Pure, as lease.ts is.

import type { EndReason, LeaseRecord, Ledger } from "./lease.ts";

interface Deadline {
  at: number;
  reason: EndReason;
}

/** The longest that a start may take. The slowest cold starts seen take about a minute. */
export const START_LIMIT_MS = 180_000;
/** A start that no client has asked after for this long is given up. */
const UNWANTED_START_MS = 30_000;
/** How long past its idle deadline a lease is spared while its runner gives no answer. */
const SILENCE_MS = 300_000;
/** How often a live lease is looked at. This is also what keeps its container awake. */
export const CHECK_MS = 60_000;
const RETRY_MS = 2000;
/** Keeps a tiny `sleepAfterMs` from spinning the alarm under a running command. */
const LEAST_WAIT_MS = 100;

/** Earliest first. */
function deadlinesOf(lease: LeaseRecord): Deadline[] {
  const all: Deadline[] = [];
  if (lease.state === "ending" || lease.state === "ended") return all;
  if (lease.expiresAt !== null) all.push({ at: lease.expiresAt, reason: "expired" });
  if (lease.state === "starting") {
    const at = Math.min(lease.createdAt + START_LIMIT_MS, lease.lastHeardAt + UNWANTED_START_MS);
    all.push({ at, reason: "failed" });
  } else {
    if (lease.heldUntil !== null) all.push({ at: lease.heldUntil, reason: "abandoned" });
    if (!lease.keepAlive || lease.heldUntil === null) {
      const idleMs = Math.min(lease.maxIdleMs, lease.keepAlive ? Infinity : lease.sleepAfterMs);
      all.push({ at: lease.lastActiveAt + idleMs, reason: "idle" });
    }
  }
  return all.sort((a, b) => a.at - b.at);
}

/** When and why it ends if nothing more happens. */
export function deadlineOf(lease: LeaseRecord): Deadline | undefined {
  return deadlinesOf(lease)[0];
}

/**
 * Why it must end now, if it must. Idleness takes the runner's word, so it counts only once the
 * runner has `answered`, or has been `silent` for too long.
 */
export function dueReason(
  lease: LeaseRecord,
  runner: "unasked" | "answered" | "silent",
  now: number,
): EndReason | undefined {
  const spared = { unasked: Infinity, answered: 0, silent: SILENCE_MS }[runner];
  return deadlinesOf(lease).find(({ at, reason }) => at + (reason === "idle" ? spared : 0) <= now)
    ?.reason;
}

/** When to look again. `untold` says that the register has yet to hear of the lease's end. */
export function wakeAt({ lease, forgetAt }: Ledger, untold: boolean, now: number): number {
  if (!lease || lease.state === "ended") return untold ? now + RETRY_MS : Math.max(forgetAt, now);
  if (lease.state === "ending") return now + RETRY_MS;
  const times = deadlinesOf(lease).map(({ at, reason }) => {
    if (reason !== "idle") return Math.max(at, now);
    return at <= now ? now + RETRY_MS : Math.max(at, now + LEAST_WAIT_MS);
  });
  return Math.min(now + CHECK_MS, ...times);
}
