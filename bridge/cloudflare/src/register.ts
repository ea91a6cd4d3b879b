// The Durable Object that lists leases and caps their number. No command passes through it.
// Each lease's own object holds the truth; this one hears when a lease begins and ends.

import { DurableObject } from "cloudflare:workers";

import type { Env } from "./env.ts";
import { type LeaseRecord, REMEMBER_MS } from "./lease.ts";
import { within } from "./waiting.ts";

const MAX_ENDED = 1000;
const SWEEP_MS = 5 * 60_000;
const REPORT_MS = 3000;

export interface Entry {
  lease: LeaseRecord;
  revision: number;
}

export interface PageQuery {
  after: string;
  limit: number;
  ended: boolean;
}

export class Register extends DurableObject<Env> {
  readonly #sql = this.ctx.storage.sql;

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    // The table's name carries the version of its format. A live lease has no `ended_at`.
    this.#sql.exec(`
      CREATE TABLE IF NOT EXISTS leases_v1 (
        id TEXT PRIMARY KEY, revision INTEGER NOT NULL, ended_at INTEGER, lease TEXT NOT NULL
      );
      CREATE INDEX IF NOT EXISTS leases_v1_ended_at ON leases_v1 (ended_at);
    `);
  }

  /** Gives the lease a slot, if one is free or its id has one already. */
  async admit(entry: Entry, maxLeases: number): Promise<boolean> {
    if (this.countLive(entry.lease.id) >= maxLeases) return false;
    this.update(entry);
    const [alarmAt, sweepAt] = [await this.ctx.storage.getAlarm(), Date.now() + SWEEP_MS];
    if (alarmAt === null || alarmAt > sweepAt) await this.ctx.storage.setAlarm(sweepAt);
    return true;
  }

  /** Messages can overtake each other, so an older revision changes nothing. */
  update({ lease, revision }: Entry): void {
    const endedAt = lease.state === "ended" ? Date.now() : null;
    this.#sql.exec(
      `INSERT INTO leases_v1 VALUES (?1, ?2, ?3, ?4)
       ON CONFLICT (id) DO UPDATE SET revision = ?2, ended_at = ?3, lease = ?4 WHERE revision < ?2`,
      ...[lease.id, revision, endedAt, JSON.stringify(lease)],
    );
    if (endedAt !== null) this.#prune();
  }

  countLive(besides = ""): number {
    const query = "SELECT count(*) AS live FROM leases_v1 WHERE ended_at IS NULL AND id != ?";
    return this.#sql.exec<{ live: number }>(query, besides).one().live;
  }

  async list({
    after,
    limit,
    ended,
  }: PageQuery): Promise<{ leases: LeaseRecord[]; next: string | null }> {
    const endedSince = ended ? Date.now() - REMEMBER_MS : Number.MAX_SAFE_INTEGER;
    const entries = this.#select(
      "id > ? AND (ended_at IS NULL OR ended_at > ?) ORDER BY id LIMIT ?",
      ...[after, endedSince, limit + 1],
    );
    const page = entries.slice(0, limit);
    const fresh = await Promise.all(page.map((entry) => this.#refresh(entry, false)));
    return {
      leases: fresh
        .filter((lease) => lease !== null)
        .filter((lease) => ended || lease.state !== "ended"),
      next: entries.length > limit ? (page.at(-1)?.lease.id ?? null) : null,
    };
  }

  /** Checks every slot against its lease, in case both a message and its repeats were lost. */
  override async alarm(): Promise<void> {
    await Promise.all(this.#select("ended_at IS NULL").map((entry) => this.#refresh(entry, true)));
    this.#prune();
    if (this.#select("TRUE LIMIT 1").length === 0) return;
    await this.ctx.storage.setAlarm(Date.now() + (this.countLive() > 0 ? SWEEP_MS : REMEMBER_MS));
  }

  /** A live lease as its own object has it now, which starts no container; failing that, our copy. */
  async #refresh(entry: Entry, rearm: boolean): Promise<LeaseRecord | null> {
    const { lease, revision } = entry;
    if (lease.state === "ended") return lease;
    const asked: Promise<Entry | null> = this.env.SANDBOX.getByName(lease.id).report(rearm);
    const report = await within(
      REPORT_MS,
      asked.catch(() => entry),
      () => entry,
    );
    if (!report)
      this.#sql.exec("DELETE FROM leases_v1 WHERE id = ? AND revision = ?", lease.id, revision);
    else if (report.lease.state === "ended") this.update(report);
    return report?.lease ?? null;
  }

  #select(condition: string, ...values: (string | number)[]): Entry[] {
    const query = `SELECT revision, lease FROM leases_v1 WHERE ${condition}`;
    const rows = this.#sql.exec<{ revision: number; lease: string }>(query, ...values).toArray();
    return rows.map(({ revision, lease }) => ({
      revision,
      lease: JSON.parse(lease) as LeaseRecord,
    }));
  }

  #prune(): void {
    this.#sql.exec(
      `DELETE FROM leases_v1 WHERE ended_at < ? OR id IN (
         SELECT id FROM leases_v1 WHERE ended_at IS NOT NULL ORDER BY ended_at DESC LIMIT -1 OFFSET ?
       )`,
      ...[Date.now() - REMEMBER_MS, MAX_ENDED],
    );
  }
}
