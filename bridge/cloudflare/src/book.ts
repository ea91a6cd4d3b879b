// The usage book, in the register's database. The core's `usage.rs` says what a book must do.

import { constants, type Totals, type UsageEntry, type UsageQuery } from "./messages.generated.ts";

const TOTALS = ["boots", "runningMs", "cpuMs", "nanoUsd", "historyKibSeconds"] as const;
const eachTotal = (write: (name: string) => string) => TOTALS.map(write).join(", ");
/** An empty name stands for none, since a key can't have a null in it. */
const NOBODY = ["", "", "", ""];
const COLUMNS = { day: "day", agent: "agent", environment: "environment", issue: "issue" };

export class Book {
  readonly #storage: DurableObjectStorage;
  readonly #sql: SqlStorage;
  #prunedOn = 0;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
    this.#sql = storage.sql;
    const totals = eachTotal((name) => `${name} INTEGER NOT NULL`);
    this.#sql.exec(`
      CREATE TABLE IF NOT EXISTS usage_entries_v1 (
        day INTEGER, key TEXT, entry TEXT NOT NULL, PRIMARY KEY (day, key)
      ) WITHOUT ROWID;
      CREATE TABLE IF NOT EXISTS usage_days_v2 (
        day INTEGER, company TEXT, environment TEXT, agent TEXT, issue TEXT, ${totals},
        PRIMARY KEY (day, company, environment, agent, issue)
      ) WITHOUT ROWID;
    `);
    if (this.#sql.exec("SELECT 1 FROM sqlite_master WHERE name = 'usage_days_v1'").next().done)
      return;
    // That version has no column for histories.
    storage.transactionSync(() => {
      this.#sql.exec(
        "INSERT OR IGNORE INTO usage_days_v2 SELECT *, 0 FROM usage_days_v1; DROP TABLE usage_days_v1;",
      );
    });
  }

  add(entries: UsageEntry[]): void {
    this.#storage.transactionSync(() => {
      this.#prune();
      for (const entry of entries) this.#addToDay(entry, this.#grow(entry));
    });
  }

  spentOn(day: number): number {
    const query = "SELECT total(nanoUsd) AS spent FROM usage_days_v2 WHERE day = ?";
    return this.#sql.exec<{ spent: number }>(query, day).one().spent;
  }

  /** The dearest rows, and the sum of all. There can be more than this object has memory for. */
  sum({ firstDay, by }: UsageQuery) {
    const column = COLUMNS[by];
    const sums = eachTotal((it) => `coalesce(sum(${it}), 0) AS ${it}`);
    const dearest = this.#sql.exec<Totals & { name: string | null }>(
      `SELECT nullif(CAST(${column} AS TEXT), '') AS name, ${sums} FROM usage_days_v2
       WHERE day >= ? GROUP BY ${column} ORDER BY nanoUsd DESC, name LIMIT ?`,
      ...[firstDay, constants.mostReported],
    );
    const rows = dearest.toArray().map(({ name, ...totals }) => ({ name, totals }));
    const query = `SELECT count(DISTINCT ${column}) AS count, ${sums} FROM usage_days_v2 WHERE day >= ?`;
    const { count, ...totals } = this.#sql.exec<Totals & { count: number }>(query, firstDay).one();
    return { rows, whole: { rows: count, totals } };
  }

  /** Keeps the greater of each total, and gives what is new in them. */
  #grow(entry: UsageEntry): number[] {
    const { day, key } = entry;
    const query = "SELECT entry FROM usage_entries_v1 WHERE day = ? AND key = ?";
    const [stored] = this.#sql.exec<{ entry: string }>(query, day, key).toArray();
    const known = stored && (JSON.parse(stored.entry) as UsageEntry).totals;
    const totals = { ...entry.totals };
    for (const name of TOTALS) totals[name] = Math.max(totals[name], known?.[name] ?? 0);
    const grown = JSON.stringify({ ...entry, totals });
    this.#sql.exec("INSERT OR REPLACE INTO usage_entries_v1 VALUES (?, ?, ?)", day, key, grown);
    return TOTALS.map((name) => totals[name] - (known?.[name] ?? 0));
  }

  #addToDay({ day, owner }: UsageEntry, growth: number[]): void {
    const { companyId, environmentId, agentId, issueId } = owner;
    const names = [companyId, environmentId, agentId, issueId].map((name) => name ?? "");
    const { hasRoom } = this.#sql
      .exec<{ hasRoom: number }>(
        `SELECT CASE WHEN EXISTS (
           SELECT 1 FROM usage_days_v2 WHERE (day, company, environment, agent, issue) = (?1, ?2, ?3, ?4, ?5)
         ) THEN 1 ELSE (SELECT count(*) FROM usage_days_v2 WHERE day = ?1) < ?6 END AS hasRoom`,
        ...[day, ...names, constants.mostRowsADay],
      )
      .one();
    this.#sql.exec(
      `INSERT INTO usage_days_v2 VALUES (?, ?, ?, ?, ?, ${eachTotal(() => "?")})
       ON CONFLICT DO UPDATE SET ${eachTotal((name) => `${name} = ${name} + excluded.${name}`)}`,
      ...[day, ...(hasRoom ? names : NOBODY), ...growth],
    );
  }

  #prune(): void {
    const today = Math.floor(Date.now() / constants.dayMs);
    if (today === this.#prunedOn) return;
    this.#sql.exec("DELETE FROM usage_entries_v1 WHERE day < ?", today - constants.keptEntryDays);
    this.#sql.exec("DELETE FROM usage_days_v2 WHERE day < ?", today - constants.keptDays);
    this.#prunedOn = today;
  }
}
