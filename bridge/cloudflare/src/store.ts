// A lease id's durable state, and the alarm that follows from it.

import { CHECK_MS, wakeAt } from "./deadline.ts";
import { EMPTY_LEDGER, type LeaseRecord, type Ledger, touched } from "./lease.ts";

const VERSION = 1;
const KEY = "state";

/** How the lease's own runner is told from any other. */
export interface RunnerIdentity {
  key: string;
  /** Known once it has first answered. */
  bootId: string | null;
}

interface State {
  version: number;
  /** Grows with every write, so that the register can tell old news from new. */
  revision: number;
  ledger: Ledger;
  runner: RunnerIdentity | null;
  /** Whether the register has yet to hear that the lease has ended. */
  untold: boolean;
}

const EMPTY: State = {
  version: VERSION,
  revision: 0,
  ledger: EMPTY_LEDGER,
  runner: null,
  untold: false,
};

export class Store {
  readonly #storage: DurableObjectStorage;
  #state: State;
  #alarmAt: number | null = null;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
    this.#state = storage.kv.get<State>(KEY) ?? EMPTY;
    if (this.#state.version !== VERSION) {
      throw new Error(
        `this lease was stored by a later bridge (format ${this.#state.version}); deploy that one again`,
      );
    }
  }

  get state(): Readonly<State> {
    return this.#state;
  }

  get ledger(): Ledger {
    return this.#state.ledger;
  }

  /** Writes the change and its alarm in one transaction. */
  save(change: Partial<Pick<State, "ledger" | "runner" | "untold">> = {}): void {
    const now = Date.now();
    // By the clock, so that it also grows across a `forget`.
    const revision = Math.max(this.#state.revision + 1, now);
    const state = { ...this.#state, ...change, revision };
    this.#storage.kv.put(KEY, state);
    this.#state = state;
    // An alarm that is early does no harm, but one that each renewal puts off would never ring.
    const at = wakeAt(state.ledger, state.untold, now);
    if (this.#alarmAt === null || at < this.#alarmAt || this.#alarmAt < now - CHECK_MS) {
      this.#alarmAt = at;
      void this.#storage.setAlarm(at);
    }
  }

  saveLease(lease: LeaseRecord): LeaseRecord {
    this.save({ ledger: { ...this.ledger, lease } });
    return lease;
  }

  /**
   * Notes activity in memory only, so that a command costs no write. The next alarm saves it, and
   * should an eviction come first, the runner still knows when its last command ran.
   */
  touch(lease: LeaseRecord, now: number): void {
    this.#state = { ...this.#state, ledger: { ...this.ledger, lease: touched(lease, now) } };
  }

  /** Resolves once all that was saved is durable. */
  sync(): Promise<void> {
    return this.#storage.sync();
  }

  /** Learns when the alarm will ring. One that is ringing counts as not set. */
  async readAlarm(): Promise<void> {
    this.#alarmAt = await this.#storage.getAlarm();
  }

  async forget(): Promise<void> {
    this.#state = EMPTY;
    this.#alarmAt = null;
    await this.#storage.deleteAll();
  }
}
