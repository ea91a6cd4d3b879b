// The template's lease decisions, under random schedules of requests, repeats, faults and time.

import assert from "node:assert/strict";
import { test } from "node:test";

import { CHECK_MS, deadlineOf, dueReason, wakeAt } from "../../bridge/cloudflare/src/deadline.ts";
import * as rules from "../../bridge/cloudflare/src/lease.ts";
import { Refusal } from "../../bridge/cloudflare/src/refusal.ts";
import { forSeeds } from "./rig/random.ts";

const [MINUTE, HOUR] = [60_000, 3_600_000];
const LIMITS = { maxLeases: 1, maxIdleMs: 20 * MINUTE, holdMs: 3 * MINUTE };
const WISH = {
  ...{ generation: "g", owner: {}, cwd: "/w", reusable: false, held: false, keepAlive: false },
  ...{ sleepAfterMs: MINUTE, expiresAt: null, instanceType: "lite", internet: true },
};

/** One lease id, with a container and an alarm that do as the rules say. */
class World {
  now = 0;
  ledger = rules.EMPTY_LEDGER;
  /** What really happened, kept apart from the ledger to judge it by. */
  finished = new Set();
  /** The generations proposed by those who have joined the open lease. */
  joiners = [];
  busy = false;
  lastBusyAt = -Infinity;
  lastUsedAt = -Infinity;
  reasons = [];

  get open() {
    return rules.openLease(this.ledger, null);
  }

  set(lease) {
    this.ledger = { ...this.ledger, lease };
  }

  use(lease) {
    this.set(lease);
    this.lastUsedAt = this.now;
  }

  end(reason) {
    if (this.open && reason !== "failed") this.finished.add(this.open.generation);
    for (const generation of this.joiners.splice(0)) this.finished.add(generation);
    if (this.open) this.reasons.push(reason);
    this.ledger = rules.ending(this.ledger, reason, this.now);
    this.busy = false;
  }

  acquire(wish) {
    const before = this.open;
    let step;
    try {
      step = rules.planAcquire(this.ledger, wish, this.now);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      assert.equal(error.body.error === "lease_lost", this.finished.has(wish.generation));
      return;
    }
    assert(!this.finished.has(wish.generation), "an ended generation was let in");
    if (before?.generation === wish.generation) assert(step === "start" || step === "join");
    else if (before) assert(before.reusable && wish.reusable, "a private lease was touched");
    if (step === "replace") this.end("destroyed");
    if (step === "join") this.use(rules.joined(before, wish, LIMITS, this.now));
    if (step === "join" && ![before.generation, ...this.joiners].includes(wish.generation)) {
      this.joiners = [...this.joiners, wish.generation].slice(-4);
    }
    if (step === "create") {
      assert.equal(this.ledger.lease?.state ?? "ended", "ended", "two containers at once");
      this.use(rules.created("id", wish, LIMITS, this.now));
      this.lastBusyAt = -Infinity;
    }
  }

  destroy(generation) {
    const other = this.open?.generation !== generation && this.open;
    this.finished.add(generation);
    this.ledger = rules.buried(this.ledger, generation, this.now);
    if (rules.openLease(this.ledger, generation)) this.end("destroyed");
    if (other) assert.equal(this.open, other);
  }

  /** Lets time pass, in which only the alarm acts. */
  pass(ms) {
    const until = this.now + ms;
    while (this.open && wakeAt(this.ledger, false, this.now) <= until) {
      const at = wakeAt(this.ledger, false, this.now);
      assert(at >= this.now && at <= this.now + CHECK_MS);
      this.now = at;
      if (this.busy) this.lastBusyAt = at;
      this.set(rules.reported(this.open, at - this.lastBusyAt, at));
      const reason = dueReason(this.open, "answered", at);
      if (reason) this.#judge(reason);
      if (reason) this.end(reason);
    }
    this.now = until;
    if (this.busy) this.lastBusyAt = until;
    if (this.open) assert(deadlineOf(this.open).at > until - 100, "a lease outlived its deadline");
  }

  #judge(reason) {
    const { state, heldUntil, expiresAt, keepAlive, sleepAfterMs } = this.open;
    const idleMs = this.now - Math.max(this.lastUsedAt, this.lastBusyAt);
    const allowedMs = keepAlive ? LIMITS.maxIdleMs : Math.min(sleepAfterMs, LIMITS.maxIdleMs);
    const just = {
      expired: this.now === expiresAt,
      abandoned: this.now === heldUntil,
      failed: state === "starting",
      idle: idleMs >= allowedMs && !(keepAlive && heldUntil !== null),
    };
    assert(just[reason], `ended as ${reason} without cause`);
  }
}

test("no schedule revives a generation, shares a private lease, or ends one early or late", () => {
  const reasons = new Set();
  forSeeds(10_000, ({ below, pick }) => {
    const world = new World();
    // Few enough that the ledger must remember them all, and each is sent again and again.
    const wishes = Array.from({ length: 8 }, (_, index) => ({
      ...{ ...WISH, generation: `g${index}`, instanceType: pick("lite", "lite", "basic") },
      ...{ reusable: pick(true, false), held: pick(true, false), keepAlive: pick(true, false) },
      ...{ sleepAfterMs: pick(30_000, 5 * MINUTE, HOUR), expiresAt: pick(null, null, below(HOUR)) },
    }));
    for (let step = 0; step < 40; step++) {
      const { open, now } = world;
      const running = open?.state === "running";
      pick(
        () => world.acquire(pick(...wishes)),
        () => world.acquire(pick(...wishes)),
        () => below(3) === 0 && world.destroy(pick(...wishes).generation),
        () => open?.state === "starting" && world.use(rules.started(open, LIMITS, now)),
        () => below(5) === 0 && world.end(running ? "lost" : "failed"),
        () => (world.ledger = rules.ended(world.ledger, now)),
        () => open && world.set(rules.renewed(open, LIMITS, now)),
        () =>
          running && world.use(pick(rules.kept(open, now), rules.resumed(open, true, LIMITS, now))),
        () => {
          if (running) world.use(rules.touched(open, now));
          world.busy = running && pick(true, false);
        },
        () => world.pass(below(pick(1000, MINUTE, 30 * MINUTE))),
      )();
    }
    world.busy = false;
    world.pass(HOUR);
    assert.equal(world.open, null, "a lease that nobody wants lives on");
    for (const reason of world.reasons) reasons.add(reason);
  });
  if (!process.env.SEED) assert.equal(reasons.size, 6, "some way to end was never tried");
});

const running = (changes = {}) =>
  rules.started(rules.created("id", { ...WISH, ...changes }, LIMITS, 0), LIMITS, 0);

test("a runner that always claims to be busy is believed for 24 hours", () => {
  const dueAt = (lease, now) => dueReason(rules.reported(lease, 0, now), "answered", now);
  assert.equal(dueAt(running(), 24 * HOUR), undefined);
  assert.equal(dueAt(running(), 24 * HOUR + MINUTE), "idle");
  assert.equal(dueAt(rules.renewed(running(), LIMITS, HOUR), 24 * HOUR + MINUTE), undefined);
});

test("a silent runner is spared for five minutes, but not past a hard deadline", () => {
  assert.equal(dueReason(running(), "silent", 6 * MINUTE - 1), undefined);
  assert.equal(dueReason(running(), "silent", 6 * MINUTE), "idle");
  assert.equal(dueReason(running({ expiresAt: 2 * MINUTE }), "silent", 2 * MINUTE), "expired");
});

test("the last 16 ended generations are remembered", () => {
  const names = Array.from({ length: 20 }, (_, index) => `g${index}`);
  const ledger = names.reduce((ledger, name) => rules.buried(ledger, name, 0), rules.EMPTY_LEDGER);
  assert.deepEqual(ledger.ended, names.slice(4));
});
