// The Durable Object that lists and caps leases and snapshots, and keeps the usage book. No command
// passes through it. Each id's own object holds the truth; this one hears when its slot changes.

import { DurableObject } from "cloudflare:workers";

import { ask, requestFor } from "./ask.ts";
import { Book } from "./book.ts";
import { call, variablesOf } from "./core.ts";
import { Entries } from "./entries.ts";
import type { Entry, Env, RegisterObject, Report } from "./env.ts";
import { within } from "./failure.ts";
import type { CoreResponse, Listing, UsageEntry, UsageQuery } from "./messages.generated.ts";

const SWEEP_MS = 5 * 60_000;
/** Sleepers and snapshots bill nothing, so each is checked once a day, and so many at a time. */
const QUIET_MS = 24 * 3_600_000;
const QUIET_BATCH = 100;
const REPORT_MS = 3000;

export class Register extends DurableObject<Env> implements RegisterObject {
  readonly #entries = new Entries(this.ctx.storage);
  readonly #book = new Book(this.ctx.storage);

  /** Gives the id a slot of its entry's kind, unless `most` others have one. */
  async takeSlot(entry: Entry, most: number): Promise<boolean> {
    if (entry.slot && this.#entries.count(entry.slot, entry.id) >= most) return false;
    this.#entries.put(entry);
    await this.#sweepWithin(entry.slot === "running" ? SWEEP_MS : QUIET_MS);
    return true;
  }

  freeSlot(entry: Entry): void {
    this.#entries.put(entry);
  }

  countRunning(): number {
    return this.#entries.count("running");
  }

  async list(listing: Listing): Promise<CoreResponse> {
    const fresh = await this.#refresh(this.#entries.leases(listing));
    const found = fresh.flatMap(({ id, record }): [string, string][] =>
      record ? [[id, record]] : [],
    );
    return call("page", { variables: variablesOf(this.env), listing, found, now: Date.now() });
  }

  async listSnapshots(prefix: string): Promise<CoreResponse> {
    const fresh = await this.#refresh(this.#entries.snapshots(prefix));
    const found = fresh.flatMap(({ slot, record }) => (slot && record ? [record] : []));
    const variables = variablesOf(this.env, fresh.find(({ image }) => image)?.image);
    return call("snapshots", { variables, found, now: Date.now() });
  }

  meter(entries: UsageEntry[]): void {
    this.#book.add(entries);
  }

  spentOn(day: number): number {
    return this.#book.spentOn(day);
  }

  async usage(query: UsageQuery): Promise<CoreResponse> {
    const request = requestFor({ kind: "meter" });
    const meter = ({ id }: Entry) => within(REPORT_MS, ask(this.env, { id, request }));
    await Promise.allSettled(this.#entries.running().map(meter));
    return call("usage", { variables: variablesOf(this.env), query, ...this.#book.sum(query) });
  }

  /** Checks slots against their objects, in case both a message and its repeats were lost. */
  override async alarm(): Promise<void> {
    const quiet = this.#entries.takeQuiet(QUIET_MS, QUIET_BATCH);
    await this.#refresh([...this.#entries.running(), ...quiet]);
    this.#entries.prune();
    if (this.#entries.isEmpty) return;
    const isBusy = this.countRunning() > 0 || quiet.length === QUIET_BATCH;
    await this.ctx.storage.setAlarm(Date.now() + (isBusy ? SWEEP_MS : QUIET_MS));
  }

  async #sweepWithin(ms: number): Promise<void> {
    const alarmAt = await this.ctx.storage.getAlarm();
    const sweepAt = Date.now() + ms;
    if (alarmAt === null || alarmAt > sweepAt) await this.ctx.storage.setAlarm(sweepAt);
  }

  /** Each with a slot as its own object has it now, which starts no container; failing that, ours. */
  #refresh(entries: Entry[]): Promise<(Entry & Partial<Report>)[]> {
    const refresh = async (entry: Entry) => {
      if (entry.slot === null) return entry;
      const asked: Promise<Report> = this.env.SANDBOX.getByName(entry.id).describe(entry.id);
      const report = await within(REPORT_MS, asked).catch(() => undefined);
      if (!report) return entry;
      this.#entries.put(report);
      return report;
    };
    return Promise.all(entries.map(refresh));
  }
}
