// The Durable Object that lists leases and caps their number. No command passes through it.
// Each lease's own object holds the truth; this one hears when a lease begins and ends.

import { DurableObject } from "cloudflare:workers";

import { constants, page } from "./core.ts";
import type { Entry, Env, RegisterObject } from "./env.ts";
import { within } from "./failure.ts";
import type { CoreResponse, Listing } from "./messages.ts";

const SWEEP_MS = 5 * 60_000;
const REPORT_MS = 3000;

export class Register extends DurableObject<Env> implements RegisterObject {
  readonly #sql = this.ctx.storage.sql;

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    // The name has the version of the columns, and `lease` its own. A live one has no `ended_at`.
    this.#sql.exec(`
      CREATE TABLE IF NOT EXISTS leases_v1 (
        id TEXT PRIMARY KEY, revision INTEGER NOT NULL, ended_at INTEGER, lease TEXT NOT NULL
      );
      CREATE INDEX IF NOT EXISTS leases_v1_ended_at ON leases_v1 (ended_at);
    `);
  }

  /** Gives the lease a slot, if one is free or its id has one already. */
  async admit(entry: Entry, maxLeases: number): Promise<boolean> {
    if (this.countLive(entry.id) >= maxLeases) return false;
    this.update(entry);
    const [alarmAt, sweepAt] = [await this.ctx.storage.getAlarm(), Date.now() + SWEEP_MS];
    if (alarmAt === null || alarmAt > sweepAt) await this.ctx.storage.setAlarm(sweepAt);
    return true;
  }

  /** Messages can overtake each other, so an older revision changes nothing. */
  update({ id, revision, live, record }: Entry): void {
    const endedAt = live ? null : Date.now();
    this.#sql.exec(
      `INSERT INTO leases_v1 VALUES (?1, ?2, ?3, ?4)
       ON CONFLICT (id) DO UPDATE SET revision = ?2, ended_at = ?3, lease = ?4 WHERE revision < ?2`,
      ...[id, revision, endedAt, record],
    );
    if (endedAt !== null) this.#prune();
  }

  countLive(besides = ""): number {
    const query = "SELECT count(*) AS live FROM leases_v1 WHERE ended_at IS NULL AND id != ?";
    return this.#sql.exec<{ live: number }>(query, besides).one().live;
  }

  async list(listing: Listing): Promise<CoreResponse> {
    const endedSince = listing.ended ? Date.now() - constants.rememberMs : Number.MAX_SAFE_INTEGER;
    const entries = this.#select(
      "id > ? AND (ended_at IS NULL OR ended_at > ?) ORDER BY id LIMIT ?",
      ...[listing.after ?? "", endedSince, listing.limit + 1],
    );
    const fresh = await Promise.all(entries.map((entry) => this.#refresh(entry)));
    return page(
      this.env,
      listing,
      fresh.map(({ id, record }) => [id, record]),
    );
  }

  /** Checks every slot against its lease, in case both a message and its repeats were lost. */
  override async alarm(): Promise<void> {
    await Promise.all(this.#select("ended_at IS NULL").map((entry) => this.#refresh(entry)));
    this.#prune();
    if (this.#select("TRUE LIMIT 1").length === 0) return;
    const waitMs = this.countLive() > 0 ? SWEEP_MS : constants.rememberMs;
    await this.ctx.storage.setAlarm(Date.now() + waitMs);
  }

  /** A live lease as its own object has it now, which starts no container; failing that, our copy. */
  async #refresh(entry: Entry): Promise<Entry> {
    const { id, revision, live } = entry;
    if (!live) return entry;
    const asked: Promise<Entry | null> = this.env.SANDBOX.getByName(id).report(id);
    const report = await within(REPORT_MS, asked).catch(() => entry);
    if (!report)
      this.#sql.exec("DELETE FROM leases_v1 WHERE id = ? AND revision = ?", id, revision);
    else if (!report.live) this.update(report);
    return report ?? entry;
  }

  #select(condition: string, ...values: (string | number)[]): Entry[] {
    const query = `SELECT id, revision, ended_at IS NULL AS live, lease AS record FROM leases_v1 WHERE ${condition}`;
    const rows = this.#sql.exec<Omit<Entry, "live"> & { live: number }>(query, ...values);
    return rows.toArray().map((row) => ({ ...row, live: row.live === 1 }));
  }

  #prune(): void {
    this.#sql.exec(
      `DELETE FROM leases_v1 WHERE ended_at < ? OR id IN (
         SELECT id FROM leases_v1 WHERE ended_at IS NOT NULL ORDER BY ended_at DESC LIMIT -1 OFFSET ?
       )`,
      ...[Date.now() - constants.rememberMs, constants.mostListedEnded],
    );
  }
}
