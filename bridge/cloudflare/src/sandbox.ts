// The Durable Object of one lease id: the only thing that can reach that lease's runner.

import { DurableObject } from "cloudflare:workers";

import type { Env } from "./env.ts";
import { errorReply, relay } from "./http.ts";
import * as rules from "./lease.ts";
import type { Acquire, LeaseRecord } from "./lease.ts";
import { Lifecycle } from "./lifecycle.ts";
import { readLimits } from "./limits.ts";
import { bodyOf, messageOf, type Outcome, outcomeOf, Refusal } from "./refusal.ts";
import type { Entry } from "./register.ts";
import { type CommandStatus, type RunnerStatus, unreachable } from "./runner.ts";
import { Store } from "./store.ts";
import { within } from "./waiting.ts";

/** The protocol promises a reply within 5 s, the way here and back included. */
const PATIENCE_MS = 4000;
/** Stands for the generation in a request of a 0.1 client, which names none. */
const CURRENT = "current";

/** The request that has a lease's object pass `path` on to its runner. */
export function toRunner(
  generation: string | null,
  path: string,
  init: Pick<RequestInit, "method" | "body" | "signal">,
): Request {
  return new Request(`http://${generation ?? CURRENT}.lease${path}`, init);
}

/** Wherever a method takes a generation or a turn, null names the current one. */
export class Sandbox extends DurableObject<Env> {
  readonly #store: Store;
  readonly #life: Lifecycle;

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    this.#store = new Store(ctx.storage);
    this.#life = new Lifecycle(ctx, env, this.#store);
    void ctx.blockConcurrencyWhile(async () => {
      await this.#store.readAlarm();
      this.#life.recover();
      this.#adoptIdleLimit();
    });
  }

  /** The path of a command: one look at memory, then the runner. */
  override async fetch(request: Request): Promise<Response> {
    const url = new URL(request.url);
    const named = url.hostname.slice(0, url.hostname.indexOf("."));
    try {
      const lease = this.#running(named === CURRENT ? null : named);
      this.#store.touch(lease, Date.now());
      const { method, body, signal } = request;
      const response = await this.#life.runner
        .send(url.pathname + url.search, { method, body, signal })
        .catch(messageOf);
      if (typeof response !== "string" && response.status !== 401 && response.status !== 410) {
        return relay(response);
      }
      // Each of these may mean that the container has stopped or been replaced.
      if (!signal.aborted) await this.#ask(lease.generation);
      if (typeof response === "string") throw unreachable(response);
      if (response.status === 401) throw unreachable("it refused its key");
      return relay(response);
    } catch (error) {
      return errorReply(bodyOf(error));
    }
  }

  override async alarm(): Promise<void> {
    await this.#store.readAlarm();
    await this.#life.check();
    const { ledger, untold } = this.#store.state;
    const over = !untold && (ledger.lease?.state ?? "ended") === "ended";
    if (over && Date.now() >= ledger.forgetAt) await this.#store.forget();
    else this.#store.save();
  }

  acquire(id: string, wish: Acquire): Promise<Outcome<LeaseRecord>> {
    return this.#answer(async () => {
      const limits = readLimits(this.env);
      // Once the client has been told to try again, it is for the client to take the next step.
      for (const until = Date.now() + PATIENCE_MS; Date.now() < until;) {
        this.#life.settle();
        const step = rules.planAcquire(this.#store.ledger, wish, Date.now());
        const lease = rules.openLease(this.#store.ledger, null);
        if (step === "replace") {
          await this.#life.end("destroyed");
        } else if (step === "join" && lease) {
          const joined = await this.#join(lease.generation, wish);
          if (joined) return joined;
        } else {
          if (lease) this.#store.saveLease(rules.touched(lease, Date.now()));
          await (lease
            ? this.#life.start()
            : this.#life.create(rules.created(id, wish, limits, Date.now())));
          const started = rules.openLease(this.#store.ledger, wish.generation);
          if (started?.state === "running") return started;
        }
      }
      throw this.#tooSlow();
    });
  }

  /** A 0.1 client sends its settings again, as `changes`. */
  resume(
    generation: string | null,
    turn: number | null,
    held: boolean,
    changes?: Pick<Acquire, "cwd" | "keepAlive" | "sleepAfterMs">,
  ): Promise<Outcome<LeaseRecord>> {
    return this.#answer(async () => {
      const limits = readLimits(this.env);
      const named = this.#running(generation).generation;
      await this.#ask(named);
      if (changes) await this.#life.runner.makeDirectory(changes.cwd);
      const lease = rules.resumed(this.#running(named, turn), held, limits, Date.now());
      if (!changes) return this.#store.saveLease(lease);
      const { cwd: remoteCwd, keepAlive, sleepAfterMs } = changes;
      return this.#store.saveLease({ ...lease, remoteCwd, keepAlive, sleepAfterMs });
    });
  }

  renew(generation: string): Promise<Outcome<LeaseRecord>> {
    return this.#answer(() =>
      this.#store.saveLease(
        rules.renewed(this.#open(generation), readLimits(this.env), Date.now()),
      ),
    );
  }

  keep(
    generation: string | null,
    turn: number | null,
    stopCommands: boolean,
  ): Promise<Outcome<LeaseRecord>> {
    return this.#answer(async () => {
      const named = this.#running(generation, turn).generation;
      if (stopCommands) {
        await this.#life.runner.stopCommands().catch(async (error: unknown) => {
          await this.#ask(named);
          throw error;
        });
      }
      return this.#store.saveLease(rules.kept(this.#running(named, turn), Date.now()));
    });
  }

  destroy(
    generation: string | null,
    turn: number | null,
    ifIdleMs: number | null,
  ): Promise<Outcome<null>> {
    return this.#answer(async () => {
      this.#life.settle();
      const named = generation ?? this.#store.ledger.lease?.generation;
      if (named === undefined) return null;
      if (ifIdleMs !== null) await this.#checkUnused(named, ifIdleMs);
      rules.checkTurn(rules.openLease(this.#store.ledger, named), turn);
      this.#store.save({ ledger: rules.buried(this.#store.ledger, named, Date.now()) });
      if (this.#store.ledger.lease?.generation === named) await this.#life.end("destroyed");
      return null;
    });
  }

  show(): Promise<Outcome<{ lease: LeaseRecord; commands: CommandStatus[] }>> {
    return this.#answer(async () => {
      this.#life.settle();
      const status =
        this.#store.ledger.lease?.state === "running" ? await this.#life.ask() : undefined;
      const { lease } = this.#store.ledger;
      if (!lease) throw rules.leaseLost(this.#store.ledger, null);
      return { lease, commands: (lease.state === "running" && status?.commands) || [] };
    });
  }

  /** For the register. With `rearm`, an alarm that has gone missing is set again. */
  report(rearm: boolean): Entry | null {
    this.#life.settle();
    const { lease } = this.#store.ledger;
    if (lease && rearm) this.#store.save();
    return lease && { lease, revision: this.#store.state.revision };
  }

  #answer<T>(work: () => T | Promise<T>): Promise<Outcome<T>> {
    const late = () => ({ refusal: this.#tooSlow().body });
    return within(PATIENCE_MS, outcomeOf((async () => work())()), late);
  }

  #tooSlow(): Refusal {
    return this.#store.ledger.lease?.state === "starting"
      ? new Refusal("starting", "the sandbox is still starting")
      : new Refusal("unavailable", "the sandbox has not answered yet");
  }

  #open(generation: string | null): LeaseRecord {
    this.#life.settle();
    const lease = rules.openLease(this.#store.ledger, generation);
    if (!lease) throw rules.leaseLost(this.#store.ledger, generation);
    return lease;
  }

  #running(generation: string | null, turn: number | null = null): LeaseRecord {
    const lease = this.#open(generation);
    rules.checkTurn(lease, turn);
    if (lease.state === "starting") throw this.#tooSlow();
    return lease;
  }

  /** Throws unless this generation's own runner answers. */
  async #ask(generation: string): Promise<RunnerStatus> {
    this.#running(generation);
    const status = await this.#life.ask();
    this.#running(generation);
    if (!status) throw unreachable("it gave no answer");
    return status;
  }

  /** Nothing, if the lease turns out to be lost. */
  async #join(generation: string, wish: Acquire): Promise<LeaseRecord | undefined> {
    try {
      await this.#ask(generation);
      await this.#life.runner.makeDirectory(wish.cwd);
      const lease = rules.joined(this.#running(generation), wish, readLimits(this.env), Date.now());
      return this.#store.saveLease(lease);
    } catch (error) {
      if (rules.openLease(this.#store.ledger, generation)) throw error;
      return undefined;
    }
  }

  async #checkUnused(generation: string, idleMs: number): Promise<void> {
    const open = () => rules.openLease(this.#store.ledger, generation);
    const asked = open();
    if (!asked) return;
    rules.checkUnused(asked, idleMs, false, Date.now());
    const status = await this.#life.ask();
    const [lease, now] = [open(), Date.now()];
    if (!lease) return;
    if (!status) throw unreachable("it gave no answer");
    const running = status.commands.some((command) => !command.exit);
    rules.checkUnused(rules.reported(lease, status.idleMs, now), idleMs, running, now);
  }

  /** Every deploy makes a new instance, so this is how a changed limit reaches a live lease. */
  #adoptIdleLimit(): void {
    const lease = rules.openLease(this.#store.ledger, null);
    try {
      const { maxIdleMs } = readLimits(this.env);
      if (lease && lease.maxIdleMs !== maxIdleMs) this.#store.saveLease({ ...lease, maxIdleMs });
    } catch (error) {
      console.warn(messageOf(error));
    }
  }
}
