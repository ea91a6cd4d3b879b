// Gives one lease id's events to the core, and begins the effects that come back.

import type { Machine } from "./core.ts";
import { bodyOf, log } from "./failure.ts";
import type { CoreEvent, LeaseRequest, Outcome, Reply, Task } from "./messages.generated.ts";
import { constants } from "./messages.generated.ts";
import type { Store } from "./store.ts";
import type { Tasks } from "./tasks.ts";

/** A relay that the core allowed. Until its alarm or another event, it would allow it again. */
interface Allowed {
  asked: string;
  event: CoreEvent;
  reply: Reply;
  until: number;
  /** When it was last given without the core, which has yet to hear of that activity. */
  repeatedAt?: number;
}

export class Lease {
  readonly #ctx: DurableObjectState;
  readonly #machine: Machine;
  readonly #store: Store;
  readonly #tasks: Tasks;
  readonly #replies = new Map<number, (reply: Reply) => void>();
  /** The tasks that are under way, except those that only wait. */
  readonly #working = new Set<Promise<void>>();
  #allowed: Allowed | undefined;

  constructor(ctx: DurableObjectState, machine: Machine, store: Store, tasks: Tasks) {
    this.#ctx = ctx;
    this.#machine = machine;
    this.#store = store;
    this.#tasks = tasks;
  }

  ask(ticket: number, request: LeaseRequest): Promise<Reply> {
    return new Promise((resolve) => {
      this.#replies.set(ticket, resolve);
      this.step({ kind: "request", ticket, request });
    });
  }

  /** As `ask`, but a run of commands costs one step of the core between them. */
  async askToRelay(ticket: number, request: LeaseRequest): Promise<Reply> {
    const allowed = this.#allowed;
    if (allowed?.asked !== JSON.stringify(request) || Date.now() >= allowed.until) {
      return this.ask(ticket, request);
    }
    allowed.repeatedAt = Date.now();
    return allowed.reply;
  }

  step(event: CoreEvent, now?: number): void {
    const earlier = this.#allowed;
    this.#allowed = undefined;
    if (earlier?.repeatedAt) this.step(earlier.event, earlier.repeatedAt);
    const { effects, alarmAt } = this.#machine.step(event, now);
    const [only] = effects.length === 1 ? effects : [];
    const isRelay = only?.kind === "reply" && only.reply.kind === "relay";
    this.#allowed =
      event.kind === "request" && isRelay && only.ticket === event.ticket
        ? { asked: JSON.stringify(event.request), event, reply: only.reply, until: alarmAt ?? 0 }
        : undefined;
    for (const effect of effects) {
      if (effect.kind === "run") {
        this.#begin(effect.id, effect.task);
      } else if (effect.kind === "reply") {
        this.#replies.get(effect.ticket)?.(effect.reply);
        this.#replies.delete(effect.ticket);
      } else {
        log(effect.level, effect.event, {
          lease: this.#store.identity.id,
          message: effect.message,
        });
      }
    }
    if (alarmAt !== null) this.#store.ringBy(alarmAt);
  }

  /** Resolves once the work that events have set off is through, or at the latest after `ms`. */
  async settled(ms: number): Promise<void> {
    const timeUp = new AbortController();
    const late = scheduler.wait(ms, { signal: timeUp.signal }).then(
      () => true,
      () => true,
    );
    while (this.#working.size > 0) {
      if ((await Promise.race([Promise.all(this.#working), late])) === true) break;
    }
    timeUp.abort();
  }

  #begin(id: number, task: Task): void {
    const work = this.#tasks
      .perform(task)
      .catch((error: unknown): Outcome => ({ kind: "failed", error: bodyOf(error) }))
      .then((outcome) => {
        this.#working.delete(work);
        this.step({ kind: "done", task: id, outcome });
      });
    const awaitsStep = task.kind === "call" && task.path === constants.collectPath;
    if (task.kind === "watch" || task.kind === "pause" || awaitsStep) return;
    this.#working.add(work);
    // A start or a snapshot can take longer than the request that set it off.
    this.#ctx.waitUntil(work);
  }
}
