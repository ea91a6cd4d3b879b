// What workerd runs: the template, unchanged, behind a stand-in for the edge and with a double
// for `ctx.container`.

import type { Env } from "../../../bridge/cloudflare/src/env.ts";
import template, * as objects from "../../../bridge/cloudflare/src/index.ts";
import type { Entry } from "../../../bridge/cloudflare/src/register.ts";
import { ContainerDouble } from "./container-double.ts";
import { throughEdge } from "./edge.ts";

interface RigEnv extends Env {
  ENGINE: Fetcher;
  IMAGES: Record<string, string>;
}

export class Sandbox extends objects.Sandbox {
  constructor(ctx: DurableObjectState, env: RigEnv) {
    const container = new ContainerDouble(env.ENGINE, ctx.id, env.IMAGES);
    Object.defineProperty(ctx, "container", { value: container });
    // Blocks run in order, so the template's own finds `running` true or false, as on Cloudflare.
    void ctx.blockConcurrencyWhile(() => container.attach());
    super(ctx, env);
  }
}

export class Register extends objects.Register {
  #toLose = 0;

  override async admit(entry: Entry, maxLeases: number): Promise<boolean> {
    const admitted = await super.admit(entry, maxLeases);
    const fault = await (this.env as RigEnv).ENGINE.fetch("http://engine/updates-to-lose");
    this.#toLose += await fault.json<number>();
    return admitted;
  }

  override update(entry: Entry): void {
    if (entry.lease.state === "ended" && this.#toLose > 0) {
      this.#toLose--;
      throw new Error("Network connection lost.");
    }
    super.update(entry);
  }
}

export default {
  fetch: (request, env, ctx) => throughEdge(request, (passed) => template.fetch(passed, env, ctx)),
} satisfies ExportedHandler<RigEnv>;
