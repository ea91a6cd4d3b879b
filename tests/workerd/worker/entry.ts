// What workerd runs: the template, unchanged, behind a stand-in for the edge and with a double
// for `ctx.container`.

import type { Entry, Env } from "../../../bridge/cloudflare/src/env.ts";
import template, * as objects from "../../../bridge/cloudflare/src/index.ts";
import { footprint, type Footprint, ringIfDue, skip } from "./clock.ts";
import { type DoubleEnv, installDouble } from "./container-double.ts";
import { throughEdge } from "./edge.ts";
import { intercepted } from "./intercepts.ts";
import { counted, registerCalls, WORKER } from "./register-calls.ts";

export const { Outbound } = objects;

const DAY_MS = 24 * 3_600_000;
const SEED_BATCH = 1000;

type RigEnv = Env & DoubleEnv;

/** The same namespaces, with the methods that the rig adds. */
interface RigObjects {
  SANDBOX: DurableObjectNamespace<Sandbox>;
  REGISTER: DurableObjectNamespace<Register>;
}

export class Sandbox extends objects.Sandbox {
  constructor(ctx: DurableObjectState, env: RigEnv) {
    installDouble(ctx, env);
    super(ctx, counted(env, ctx.id.name ?? "unnamed"));
  }

  async catchUp(): Promise<Footprint> {
    await ringIfDue(this.ctx.storage, () => this.alarm());
    return footprint(this.ctx.storage, [...this.ctx.storage.kv.list()].length);
  }

  loseAlarm(): Promise<void> {
    return this.ctx.storage.deleteAlarm();
  }
}

export class Register extends objects.Register {
  #toLose = 0;

  override async takeSlot(entry: Entry, most: number): Promise<boolean> {
    const admitted = await super.takeSlot(entry, most);
    const fault = await (this.env as RigEnv).ENGINE.fetch("http://engine/updates-to-lose");
    this.#toLose += await fault.json<number>();
    return admitted;
  }

  override freeSlot(entry: Entry): void {
    if (this.#toLose > 0) {
      this.#toLose--;
      throw new Error("Network connection lost.");
    }
    super.freeSlot(entry);
  }

  /**
   * Tells of leases like the latest that ended, each on an issue of its own. They ended over so many
   * days; with none they still run, and have a slot until the register next asks their objects.
   */
  async seed(from: number, to: number, days: number): Promise<void> {
    const query = "SELECT record FROM leases_v2 WHERE slot IS NULL ORDER BY since DESC LIMIT 1";
    const { record } = this.ctx.storage.sql.exec<{ record: string }>(query).one();
    const totals = {
      boots: 1,
      runningMs: 60_000,
      cpuMs: 5000,
      historyKibSeconds: 0,
      nanoUsd: 800_000,
    };
    for (let number = from; number < to; number++) {
      const id = `seed-${number}`;
      const day = Math.floor(Date.now() / DAY_MS) - (days && 1 + (number % days));
      const owner = { companyId: "c", agentId: `agent-${number % 50}`, issueId: `issue-${number}` };
      const startedAt = day * DAY_MS;
      this.meter([{ key: id, lease: id, owner, instanceType: "lite", day, startedAt, totals }]);
      if (days > 0) this.freeSlot({ id, stamp: 1, slot: null, record });
      else await super.takeSlot({ id, stamp: 1, slot: "running", record }, Infinity);
    }
  }

  async catchUp(): Promise<Footprint> {
    await ringIfDue(this.ctx.storage, () => this.alarm());
    const rows = this.ctx.storage.sql.exec("SELECT id FROM leases_v2").toArray();
    return footprint(this.ctx.storage, rows.length);
  }
}

/** The control port's routes that act inside workerd. */
async function play({ pathname, searchParams }: URL, objects: RigObjects): Promise<Response> {
  const id = searchParams.get("id") ?? "";
  if (pathname === "/rig/register-calls") return Response.json(registerCalls(id));
  const lease = objects.SANDBOX.getByName(id);
  const register = objects.REGISTER.getByName("register");
  const number = (name: string) => Number(searchParams.get(name));
  if (pathname === "/rig/seed") {
    for (let from = 0; from < number("leases"); from += SEED_BATCH) {
      await register.seed(from, Math.min(from + SEED_BATCH, number("leases")), number("days"));
      // Otherwise workerd's clock stands still, and then jumps past every timeout at once.
      await scheduler.wait(1);
    }
  } else if (pathname === "/rig/lose-alarm") {
    await lease.loseAlarm();
  } else {
    skip(number("ms"));
  }
  return Response.json({ register: await register.catchUp(), lease: await lease.catchUp() });
}

export default {
  fetch(request, env, ctx) {
    const url = new URL(request.url);
    const outbound = intercepted(request, ctx);
    if (outbound) return outbound;
    if (url.pathname.startsWith("/rig/")) return play(url, env as unknown as RigObjects);
    return throughEdge(request, (passed) => template.fetch(passed, counted(env, WORKER), ctx));
  },
} satisfies ExportedHandler<RigEnv>;
