// What a lease's Durable Object stores: the core's record, its runner's key, and an alarm.

const RECORD = "state";
const IDENTITY = "identity";
/** An alarm that is overdue by this much has gone missing. */
const OVERDUE_MS = 60_000;

/** Whose object this is, which an alarm must know, and the key that its runner was given. */
interface Identity {
  version: 1;
  id: string;
  runnerKey: string;
}

/** All that is read of a record here. Its first version had the identity in it. */
interface Stored {
  revision: number;
  ledger?: { lease: { id: string } | null };
  runner?: { key: string } | null;
}

export function revisionOf(record: string): number {
  return (JSON.parse(record) as Stored).revision;
}

export class Store {
  readonly #storage: DurableObjectStorage;
  readonly identity: Identity;
  #alarmAt: number | null = null;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
    const first = storage.kv.get<Stored>(RECORD);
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

  /** Writes at once, and resolves when that is durable. */
  async save(record: string | null): Promise<void> {
    if (record === null) {
      this.#alarmAt = null;
      return this.#storage.deleteAll();
    }
    this.#storage.kv.put(RECORD, JSON.parse(record));
    this.#storage.kv.put(IDENTITY, this.identity);
    return this.#storage.sync();
  }

  /** Makes and stores the key for a runner that is about to start. */
  newRunnerKey(): string {
    this.identity.runnerKey = (crypto.randomUUID() + crypto.randomUUID()).replaceAll("-", "");
    this.#storage.kv.put(IDENTITY, this.identity);
    return this.identity.runnerKey;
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
