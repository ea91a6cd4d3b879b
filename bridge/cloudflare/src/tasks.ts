// Carries out the tasks that the core sets for one lease id.

import { ask, responseOf } from "./ask.ts";
import type { Connections } from "./connections.ts";
import type { LeaseContainer } from "./container.ts";
import { type Entry, type Env, registerOf } from "./env.ts";
import { reach, within } from "./failure.ts";
import type { Outcome, Slot, Task } from "./messages.generated.ts";
import type { Store } from "./store.ts";

/** For what is told again later, and so need not hold up a release. */
const REGISTER_MS = 2000;
/** Another machine answers within seconds, if only to say that it is not through. */
const ASK_MS = 60_000;
const DONE: Outcome = { kind: "done" };

export class Tasks {
  readonly #env: Env;
  readonly #store: Store;
  readonly #container: LeaseContainer;
  readonly #connections: Connections;
  #settledStamp: number;

  constructor(env: Env, store: Store, container: LeaseContainer, connections: Connections) {
    this.#env = env;
    this.#store = store;
    this.#container = container;
    this.#connections = connections;
    this.#settledStamp = store.identity.stamp ?? Date.now() - 1;
  }

  /** For a report, which must not undo a change of slot that the core has yet to hear of. */
  get settledStamp(): number {
    return this.#settledStamp;
  }

  async perform(task: Task): Promise<Outcome> {
    switch (task.kind) {
      case "save":
        await this.#store.save(task.record, task.vault);
        return DONE;
      case "takeSlot": {
        const take = (entry: Entry) => reach(registerOf(this.#env).takeSlot(entry, task.most));
        return (await this.#changeSlot(task.slot, take)) ? DONE : { kind: "full" };
      }
      case "freeSlot":
        await this.#changeSlot(null, (entry) => briefly(registerOf(this.#env).freeSlot(entry)));
        return DONE;
      case "identify":
        return { kind: "identified", system: this.#container.image };
      case "start":
        return this.#container.start(task);
      case "find":
        return this.#container.find();
      case "watch":
        return this.#container.watch();
      case "call":
        return this.#container.callRunner(task);
      case "saveFiles":
        return this.#container.snapshot();
      case "copyFiles":
        // A snapshot never changes, so a sleeper's can be shared.
        if (task.asleep !== null) return { kind: "saved", handle: task.asleep, bytes: null };
        return this.#container.snapshot();
      case "stop":
      case "destroy":
        await this.#container.destroy();
        return DONE;
      case "ask": {
        const { status, body } = responseOf((await within(ASK_MS, ask(this.#env, task))).reply);
        return { kind: "answered", status, body };
      }
      case "meter":
        await briefly(registerOf(this.#env).meter(task.entries));
        return DONE;
      case "readSpent":
        return { kind: "spent", nanoUsd: await reach(registerOf(this.#env).spentOn(task.day)) };
      case "disconnect":
        this.#connections.disconnect(task.port);
        return DONE;
      case "enforce":
        throw new Error("a container on Cloudflare has no gateway to give rules to");
      case "append":
        await this.#append(task);
        return DONE;
      case "prune":
        await this.#store.logs.prune(task.keep);
        return DONE;
      case "pause":
        await scheduler.wait(task.ms);
        return DONE;
    }
  }

  async #append({ source, ...place }: Extract<Task, { kind: "append" }>): Promise<void> {
    const { logs } = this.#store;
    if (source.kind === "text") {
      const bytes = new TextEncoder().encode(source.text);
      return logs.append(place, bytes.length, [bytes]);
    }
    const { bytes, path } = source;
    return logs.append(place, bytes, bytes > 0 ? await this.#container.read(source, path) : []);
  }

  async #changeSlot<T>(slot: Slot | null, tell: (entry: Entry) => Promise<T>): Promise<T> {
    const stamp = this.#store.nextStamp();
    try {
      return await tell({ id: this.#store.identity.id, stamp, slot, record: this.#store.record });
    } finally {
      this.#settledStamp = Math.max(this.#settledStamp, stamp);
    }
  }
}

function briefly<T>(call: Promise<T>): Promise<T> {
  return within(REGISTER_MS, reach(call));
}
