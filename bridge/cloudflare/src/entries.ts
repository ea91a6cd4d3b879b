// The register's table: every id that has a slot, and the leases that ended lately.

import type { Entry } from "./env.ts";
import { constants, type Listing, type Slot } from "./messages.generated.ts";

type Row = Entry & Record<string, SqlStorageValue>;

export class Entries {
  readonly #sql: SqlStorage;

  constructor(storage: DurableObjectStorage) {
    this.#sql = storage.sql;
    storage.transactionSync(() => {
      // The name has the version of the columns, and `record` its own. `since` is when an id with
      // no slot lost it, and otherwise when its object was last heard from or asked.
      this.#sql.exec(`
        CREATE TABLE IF NOT EXISTS leases_v2 (
          id TEXT PRIMARY KEY, stamp INTEGER NOT NULL, slot TEXT, since INTEGER NOT NULL, record TEXT
        );
        CREATE INDEX IF NOT EXISTS leases_v2_slot ON leases_v2 (slot, since);
      `);
      if (this.#sql.exec("SELECT 1 FROM sqlite_master WHERE name = 'leases_v1'").next().done)
        return;
      this.#sql.exec(`
        INSERT OR IGNORE INTO leases_v2
        SELECT id, revision, iif(ended_at IS NULL, 'running', NULL), coalesce(ended_at, 0), lease
        FROM leases_v1;
        DROP TABLE leases_v1;
      `);
    });
  }

  /** Messages can overtake each other, so one with an older stamp changes nothing. */
  put({ id, stamp, slot, record }: Entry): void {
    if (slot === null) {
      // Only a lease is listed after its end.
      const query = `DELETE FROM leases_v2 WHERE id = ?1 AND stamp <= ?2 AND (?3 OR slot = 'snapshot')`;
      const { rowsWritten } = this.#sql.exec(query, id, stamp, Number(record === null));
      if (rowsWritten > 0 || record === null) return;
    }
    this.#sql.exec(
      `INSERT INTO leases_v2 VALUES (?1, ?2, ?3, ?4, ?5)
       ON CONFLICT (id) DO UPDATE SET stamp = ?2, slot = ?3, since = ?4, record = ?5
       WHERE stamp < ?2 OR (stamp = ?2 AND (slot IS NOT ?3 OR record IS NOT ?5))`,
      ...[id, stamp, slot, Date.now(), record],
    );
    if (slot === null) this.prune();
  }

  count(slot: Slot, besides = ""): number {
    const query = "SELECT count(*) AS count FROM leases_v2 WHERE slot = ? AND id != ?";
    return this.#sql.exec<{ count: number }>(query, slot, besides).one().count;
  }

  get isEmpty(): boolean {
    return this.#select("TRUE LIMIT 1").length === 0;
  }

  running(): Entry[] {
    return this.#select("slot = 'running'");
  }

  /** One more than the listing wants, to tell whether there is another page. */
  leases({ after, limit, ended }: Listing): Entry[] {
    return this.#select(
      "id > ? AND (slot IN ('running', 'asleep') OR (slot IS NULL AND since > ?)) ORDER BY id LIMIT ?",
      after ?? "",
      ended ? Date.now() - constants.rememberMs : Number.MAX_SAFE_INTEGER,
      limit + 1,
    );
  }

  snapshots(prefix: string): Entry[] {
    return this.#select("slot = 'snapshot' AND substr(id, 1, length(?1)) = ?1", prefix);
  }

  /** Up to `limit` of the sleepers and snapshots not heard from for `ms`. They count as asked now. */
  takeQuiet(ms: number, limit: number): Entry[] {
    const query = `UPDATE leases_v2 SET since = ?1 WHERE id IN (
        SELECT id FROM leases_v2 WHERE slot IN ('asleep', 'snapshot') AND since <= ?1 - ?2 LIMIT ?3
      ) RETURNING id, stamp, slot, record`;
    return this.#sql.exec<Row>(query, Date.now(), ms, limit).toArray();
  }

  prune(): void {
    this.#sql.exec(
      `DELETE FROM leases_v2 WHERE slot IS NULL AND since < ?`,
      Date.now() - constants.rememberMs,
    );
    this.#sql.exec(
      `DELETE FROM leases_v2 WHERE rowid IN (
         SELECT rowid FROM leases_v2 WHERE slot IS NULL ORDER BY since DESC LIMIT -1 OFFSET ?
       )`,
      constants.mostListedEnded,
    );
  }

  #select(condition: string, ...values: (string | number)[]): Entry[] {
    const query = `SELECT id, stamp, slot, record FROM leases_v2 WHERE ${condition}`;
    return this.#sql.exec<Row>(query, ...values).toArray();
  }
}
