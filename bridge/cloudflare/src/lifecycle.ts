// Carries a lease from its record to a running container, and from there to a confirmed end.
// Other requests run at every `await`, so each step looks at the record again after one.

import { LeaseContainer } from "./container.ts";
import { dueReason, START_LIMIT_MS } from "./deadline.ts";
import { type Env, registerOf } from "./env.ts";
import { randomHex } from "./ids.ts";
import * as rules from "./lease.ts";
import type { EndReason, LeaseRecord } from "./lease.ts";
import { readLimits } from "./limits.ts";
import { messageOf, reach, Refusal } from "./refusal.ts";
import { Runner, type RunnerStatus } from "./runner.ts";
import type { Store } from "./store.ts";
import { within } from "./waiting.ts";

const FIRST_POLL_MS = 10;
const LAST_POLL_MS = 250;
const REGISTER_MS = 2000;

export class Lifecycle {
  readonly #store: Store;
  readonly #env: Env;
  readonly #container: LeaseContainer;
  /** Work under way, which later requests wait for rather than repeat. */
  #start: { key: string; done: Promise<void> } | undefined;
  #end: Promise<void> | undefined;

  constructor(ctx: DurableObjectState, env: Env, store: Store) {
    this.#store = store;
    this.#env = env;
    this.#container = new LeaseContainer(ctx.container, (sure) => {
      const state = store.ledger.lease?.state;
      if (state !== "running" && state !== "ending") return;
      // `running` is false now in either case, and only a new instance asks Cloudflare afresh.
      if (sure) this.settle();
      else ctx.abort("the connection to the container was lost");
    });
  }

  /** Takes up a container that an earlier instance of this object left running. */
  recover(): void {
    if (this.#container.running) this.#container.watch();
  }

  get runner(): Runner {
    const identity = this.#store.state.runner;
    if (!identity) throw rules.leaseLost(this.#store.ledger, null);
    return new Runner(this.#container.port, identity);
  }

  /** Begins to end a lease that is past a deadline or has no container, and waits for nothing. */
  settle(runner: "unasked" | "answered" | "silent" = "unasked", now = Date.now()): void {
    const lease = rules.openLease(this.#store.ledger, null);
    if (!lease) return;
    const lost = lease.state === "running" && !this.#container.running;
    const reason = lost ? "lost" : dueReason(lease, runner, now);
    if (reason) this.end(reason).catch(leaveToAlarm);
  }

  /** Asks the running lease's runner how it is, and ends the lease on proof that it is gone. */
  async ask(): Promise<RunnerStatus | undefined> {
    const identity = this.#store.state.runner;
    const status = await this.runner.status();
    if (identity !== this.#store.state.runner) return undefined;
    if (status === "other") this.end("lost").catch(leaveToAlarm);
    this.settle();
    return typeof status === "string" ? undefined : status;
  }

  /** The alarm's work: enforces deadlines, and finishes what a failure left half done. */
  async check(): Promise<void> {
    this.settle();
    const asked = this.#store.ledger.lease;
    if (asked?.state === "running") {
      this.#container.keepAwake();
      const status = await this.ask();
      const [lease, now] = [rules.openLease(this.#store.ledger, asked.generation), Date.now()];
      if (lease && status) this.#store.saveLease(rules.reported(lease, status.idleMs, now));
      if (lease) this.settle(status ? "answered" : "silent", now);
    }
    if (this.#store.ledger.lease?.state === "ending")
      await this.end("destroyed").catch(leaveToAlarm);
    else await this.#tellRegister();
  }

  /** Records a new lease, then starts it. */
  create(lease: LeaseRecord): Promise<void> {
    const before = this.#store.ledger.lease;
    const runner = { key: randomHex(32), bootId: null };
    this.#store.save({ ledger: { ...this.#store.ledger, lease }, runner });
    return this.start(before);
  }

  /**
   * Sees the starting lease through, also after an eviction. Throws if its start fails; a lease
   * that is ended meanwhile is no failure. `before` is put back if the bridge is full.
   */
  start(before: LeaseRecord | null = null): Promise<void> {
    const key = this.#store.state.runner?.key ?? "";
    if (this.#start?.key !== key) {
      const done = this.#boot(key, before).catch(async (error: unknown) => {
        if (this.#starting(key)) await this.end("failed").catch(leaveToAlarm);
        throw error;
      });
      this.#start = { key, done };
    }
    return this.#start.done;
  }

  /** The key tells two attempts at one generation apart. */
  #starting(key: string): LeaseRecord | undefined {
    const { ledger, runner } = this.#store.state;
    return ledger.lease?.state === "starting" && runner?.key === key ? ledger.lease : undefined;
  }

  async #boot(key: string, before: LeaseRecord | null): Promise<void> {
    const limits = readLimits(this.#env);
    const lease = this.#starting(key);
    if (!lease) return;
    await this.#store.sync();
    const entry = { lease, revision: this.#store.state.revision };
    const admitted = await reach(registerOf(this.#env).admit(entry, limits.maxLeases));
    if (!this.#starting(key)) return;
    if (!admitted) {
      this.#store.save({ ledger: { ...this.#store.ledger, lease: before }, runner: null });
      throw new Refusal(
        "lease_limit",
        `this bridge already holds its limit of ${limits.maxLeases} leases`,
        "end some (`host-harness lease list` shows them), or raise MAX_LEASES in wrangler.jsonc",
      );
    }
    if (!this.#container.running) this.#container.start(lease, key);
    const bootId = await this.#awaitRunner(key);
    if (bootId === undefined) return;
    await this.runner.makeDirectory(lease.remoteCwd);
    const ready = this.#starting(key);
    if (!ready) return;
    const ledger = { ...this.#store.ledger, lease: rules.started(ready, limits, Date.now()) };
    this.#store.save({ ledger, runner: { key, bootId } });
  }

  /** Its boot id, or nothing if the lease was ended first. */
  async #awaitRunner(key: string): Promise<string | undefined> {
    const giveUpAt = Date.now() + START_LIMIT_MS - 10_000;
    for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 1.3, LAST_POLL_MS)) {
      const status = await this.runner.status();
      if (!this.#starting(key)) return undefined;
      if (!this.#container.running) throw await this.#container.startFailure();
      if (typeof status !== "string") return status.bootId;
      if (status === "other" || Date.now() > giveUpAt) {
        throw new Refusal(
          "unavailable",
          "the container started, but this lease's runner did not answer",
        );
      }
      await scheduler.wait(pause);
      if (!this.#starting(key)) return undefined;
    }
  }

  /** Ends the open lease, or finishes an end that was decided before. Returns only on proof. */
  async end(reason: EndReason): Promise<void> {
    if (rules.openLease(this.#store.ledger, null)) {
      this.#store.save({ ledger: rules.ending(this.#store.ledger, reason, Date.now()) });
    }
    if (this.#store.ledger.lease?.state === "ending") {
      await (this.#end ??= this.#destroy().finally(() => (this.#end = undefined)));
    }
    await this.#tellRegister();
  }

  async #destroy(): Promise<void> {
    await this.#container.destroy();
    this.#store.save({
      ledger: rules.ended(this.#store.ledger, Date.now()),
      runner: null,
      untold: true,
    });
  }

  /** Frees the lease's slot. Until that has worked, the alarm keeps trying. */
  async #tellRegister(): Promise<void> {
    const { ledger, revision, untold } = this.#store.state;
    if (!untold) return;
    if (ledger.lease) {
      // A successor tells the register of itself.
      if (ledger.lease.state !== "ended") return;
      const told = registerOf(this.#env)
        .update({ lease: ledger.lease, revision })
        .then(() => true);
      if (!(await within(REGISTER_MS, told.catch(leaveToAlarm), () => false))) return;
    }
    if (this.#store.ledger.lease === ledger.lease) this.#store.save({ untold: false });
  }
}

function leaveToAlarm(error: unknown): false {
  console.warn(`will try again: ${messageOf(error)}`);
  return false;
}
