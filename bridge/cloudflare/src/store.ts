// What a lease's Durable Object stores: the core's record and vault, a history's logs, its own
// facts, and an alarm.

import { Logs } from "./logs.ts";

const RECORD = "state";
const VAULT = "vault";
const IDENTITY = "identity";
/** An alarm that is overdue by this much has gone missing. */
const OVERDUE_MS = 60_000;

/** Whose object this is, which an alarm must know, and what its latest container was given. */
interface Identity {
  version: 1;
  id: string;
  runnerKey: string;
  /** The generation whose allow-list the container is under, if it is under one. */
  interceptsFor?: string;
  /** That of the latest message to the register. */
  stamp?: number;
}

/** The first version of the record had the identity in it. */
interface FirstRecord {
  ledger?: { lease: { id: string } | null };
  runner?: { key: string } | null;
}

export class Store {
  readonly #storage: DurableObjectStorage;
  readonly identity: Identity;
  readonly logs: Logs;
  #alarmAt: number | null = null;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
    this.logs = new Logs(storage);
    const first = storage.kv.get<FirstRecord>(RECORD);
    this.identity = storage.kv.get<Identity>(IDENTITY) ?? {
      version: 1,
      // An id that never had a lease only has its record to forget, under any name.
      id: first?.ledger?.lease?.id ?? "unnamed",
      runnerKey: first?.runner?.key ?? "",
    };
  }

  get record(): string | null {
    const stored = this.#storage.kv.get(RECORD);
    return stored === undefined ? null : JSON.stringify(stored);
  }

  /** It holds secrets, and is only for the core of this object. */
  get vault(): string | null {
    return this.#storage.kv.get<string>(VAULT) ?? null;
  }

  /** Writes both at once, as one transaction, and resolves when that is durable. */
  async save(record: string | null, vault: string | null): Promise<void> {
    if (record === null) {
      this.#alarmAt = null;
      return this.#storage.deleteAll();
    }
    if (vault === null) this.#storage.kv.delete(VAULT);
    else this.#storage.kv.put(VAULT, vault);
    this.#storage.kv.put(RECORD, JSON.parse(record));
    this.#storage.kv.put(IDENTITY, this.identity);
    return this.#storage.sync();
  }

  /** Stores what a container that is about to start is given, and returns its runner's new key. */
  prepareBoot(interceptsFor: string | undefined): string {
    const runnerKey = (crypto.randomUUID() + crypto.randomUUID()).replaceAll("-", "");
    this.#storage.kv.put(IDENTITY, Object.assign(this.identity, { runnerKey, interceptsFor }));
    return runnerKey;
  }

  /** Greater than the last. It follows the clock, so it also grows across an id's being forgotten. */
  nextStamp(): number {
    this.identity.stamp = Math.max((this.identity.stamp ?? 0) + 1, Date.now());
    // With no record there is no alarm, so nothing would ever remove it.
    if (this.#storage.kv.get(RECORD) !== undefined) this.#storage.kv.put(IDENTITY, this.identity);
    return this.identity.stamp;
  }

  /** An alarm that is early does no harm, but one that each command puts off would never ring. */
  ringBy(at: number): void {
    if (this.#alarmAt === null || at < this.#alarmAt || this.#alarmAt < Date.now() - OVERDUE_MS) {
      this.#alarmAt = at;
      void this.#storage.setAlarm(at);
    }
  }

  /** Learns when the alarm will ring. One that is ringing counts as not set. */
  async readAlarm(): Promise<void> {
    this.#alarmAt = await this.#storage.getAlarm();
  }
}
