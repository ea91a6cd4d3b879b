// The logs of one id's history, as rows of its object's database. Nothing here reads inside them.

import { unavailable } from "./failure.ts";
import type { Log } from "./messages.generated.ts";

/** Half of what a row may have. */
const ROW_BYTES = 1 << 20;

interface Place {
  chain: number;
  log: Log;
}

export class Logs {
  readonly #storage: DurableObjectStorage;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
  }

  /** The table is made when it is needed, since an object with one is never quite empty. */
  get #sql(): SqlStorage {
    this.#storage.sql.exec(`CREATE TABLE IF NOT EXISTS history_v1 (
      chain INTEGER, log TEXT, at INTEGER, bytes BLOB NOT NULL, PRIMARY KEY (chain, log, at)
    )`);
    return this.#storage.sql;
  }

  /** Writes exactly `size` bytes in place of all that the log has from `at` on, which starts a row. */
  async append(
    { chain, log, at }: Place & { at: number },
    size: number,
    chunks: AsyncIterable<Uint8Array> | Uint8Array[],
  ): Promise<void> {
    this.#sql.exec(
      "DELETE FROM history_v1 WHERE chain = ? AND log = ? AND at >= ?",
      chain,
      log,
      at,
    );
    let held: Uint8Array[] = [];
    let received = 0;
    let written = 0;
    const write = async () => {
      const bytes = await new Blob(held).arrayBuffer();
      held = [];
      for (let start = 0; start < bytes.byteLength; start += ROW_BYTES) {
        const row = [chain, log, at + written + start, bytes.slice(start, start + ROW_BYTES)];
        this.#sql.exec("INSERT INTO history_v1 VALUES (?, ?, ?, ?)", ...row);
      }
      written = received;
      // This also keeps a fast runner from filling the object's memory.
      await this.#storage.sync();
    };
    for await (const chunk of chunks) {
      received += chunk.length;
      if (received > size) break;
      held.push(chunk);
      if (received - written >= ROW_BYTES) await write();
    }
    if (received !== size) throw unavailable("its runner did not send what it had announced");
    await write();
  }

  read({ chain, log, offset, length }: Place & { offset: number; length: number }): Uint8Array {
    const rows = this.#sql.exec<{ at: number; bytes: ArrayBuffer }>(
      `SELECT at, bytes FROM history_v1 WHERE chain = ?1 AND log = ?2 AND at < ?3 + ?4 AND at >= (
         SELECT max(at) FROM history_v1 WHERE chain = ?1 AND log = ?2 AND at <= ?3
       ) ORDER BY at`,
      ...[chain, log, offset, length],
    );
    const wanted = new Uint8Array(length);
    for (const { at, bytes } of rows) {
      const part = new Uint8Array(bytes).subarray(Math.max(offset - at, 0), offset + length - at);
      wanted.set(part, Math.max(at - offset, 0));
    }
    return wanted;
  }

  /** Deletes the logs of every chain but these. */
  async prune(keep: number[]): Promise<void> {
    const others = "DELETE FROM history_v1 WHERE chain NOT IN (SELECT value FROM json_each(?))";
    if (keep.length > 0) this.#sql.exec(others, JSON.stringify(keep));
    else this.#storage.sql.exec("DROP TABLE IF EXISTS history_v1");
    await this.#storage.sync();
  }
}
