// What workerd runs: the template, unchanged, behind a stand-in for the edge and with a double
// for `ctx.container`.

import type { Entry, Env } from "../../../bridge/cloudflare/src/env.ts";
import template, * as objects from "../../../bridge/cloudflare/src/index.ts";
import { footprint, type Footprint, ringIfDue, skip } from "./clock.ts";
import { type DoubleEnv, installDouble } from "./container-double.ts";
import { throughEdge } from "./edge.ts";
import { intercepted } from "./intercepts.ts";

export const { Outbound } = objects;

type RigEnv = Env & DoubleEnv;

/** The same namespaces, with the methods that the rig adds. */
interface RigObjects {
  SANDBOX: DurableObjectNamespace<Sandbox>;
  REGISTER: DurableObjectNamespace<Register>;
}

export class Sandbox extends objects.Sandbox {
  constructor(ctx: DurableObjectState, env: RigEnv) {
    installDouble(ctx, env);
    super(ctx, env);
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

  async catchUp(): Promise<Footprint> {
    await ringIfDue(this.ctx.storage, () => this.alarm());
    const rows = this.ctx.storage.sql.exec("SELECT id FROM leases_v2").toArray();
    return footprint(this.ctx.storage, rows.length);
  }
}

/** The control port's routes that act inside workerd. */
async function play({ pathname, searchParams }: URL, objects: RigObjects): Promise<Response> {
  const lease = objects.SANDBOX.getByName(searchParams.get("id") ?? "");
  if (pathname === "/rig/lose-alarm") await lease.loseAlarm();
  else skip(Number(searchParams.get("ms")));
  const register = await objects.REGISTER.getByName("register").catchUp();
  return Response.json({ register, lease: await lease.catchUp() });
}

export default {
  fetch(request, env, ctx) {
    const url = new URL(request.url);
    const outbound = intercepted(request, ctx);
    if (outbound) return outbound;
    if (url.pathname.startsWith("/rig/")) return play(url, env as unknown as RigObjects);
    return throughEdge(request, (passed) => template.fetch(passed, env, ctx));
  },
} satisfies ExportedHandler<RigEnv>;
