// Gives one lease id's events to the core, and carries out the effects that come back.

import type { LeaseContainer } from "./container.ts";
import { Machine } from "./core.ts";
import { type Entry, type Env, registerOf } from "./env.ts";
import { bodyOf, log, reach, within } from "./failure.ts";
import type { CoreEvent, LeaseRequest, Outcome, Reply, Task } from "./messages.ts";
import * as runner from "./runner.ts";
import { revisionOf, type Store } from "./store.ts";

const REGISTER_MS = 2000;
const DONE: Outcome = { kind: "done" };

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
  readonly #id: string;
  readonly #env: Env;
  readonly #store: Store;
  readonly #container: LeaseContainer;
  readonly #machine: Machine;
  readonly #replies = new Map<number, (reply: Reply) => void>();
  /** The tasks that are under way, except those that only wait. */
  readonly #working = new Set<Promise<void>>();
  #allowed: Allowed | undefined;

  constructor(id: string, env: Env, store: Store, container: LeaseContainer) {
    this.#id = id;
    this.#env = env;
    this.#store = store;
    this.#container = container;
    this.#machine = new Machine(env, id, store.record);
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
      event.kind === "request" && isRelay
        ? { asked: JSON.stringify(event.request), event, reply: only.reply, until: alarmAt ?? 0 }
        : undefined;
    for (const effect of effects) {
      if (effect.kind === "run") {
        this.#begin(effect.id, effect.task);
      } else if (effect.kind === "reply") {
        this.#replies.get(effect.ticket)?.(effect.reply);
        this.#replies.delete(effect.ticket);
      } else {
        log(effect.level, effect.event, { lease: this.#id, message: effect.message });
      }
    }
    if (alarmAt !== null) this.#store.ringBy(alarmAt);
  }

  /** Resolves once the work that events have set off is through. */
  async settled(): Promise<void> {
    while (this.#working.size > 0) await Promise.all(this.#working);
  }

  #begin(id: number, task: Task): void {
    const work = this.#perform(task)
      .catch((error: unknown): Outcome => ({ kind: "failed", error: bodyOf(error) }))
      .then((outcome) => {
        this.#working.delete(work);
        this.step({ kind: "done", task: id, outcome });
      });
    if (task.kind !== "watch" && task.kind !== "pause") this.#working.add(work);
  }

  async #perform(task: Task): Promise<Outcome> {
    switch (task.kind) {
      case "save":
        await this.#store.save(task.record);
        return DONE;
      case "takeSlot": {
        const admitted = registerOf(this.#env).admit(this.#entry(true), task.maxLeases);
        return (await reach(admitted)) ? DONE : { kind: "full" };
      }
      case "freeSlot":
        await within(REGISTER_MS, reach(registerOf(this.#env).update(this.#entry(false))));
        return DONE;
      case "start":
        this.#container.start(task, this.#store.newRunnerKey());
        return { kind: "running" };
      case "find":
        return this.#container.find();
      case "watch":
        return this.#container.watch();
      case "call":
        return runner.call(this.#container, this.#store.identity.runnerKey, task);
      case "destroy":
        await this.#container.destroy();
        return DONE;
      case "pause":
        await scheduler.wait(task.ms);
        return DONE;
    }
  }

  #entry(live: boolean): Entry {
    const record = this.#store.record ?? "{}";
    return { id: this.#id, revision: revisionOf(record), live, record };
  }
}
