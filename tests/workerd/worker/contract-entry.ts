// A Worker through which ../contract.ts calls `ctx.container`: the double where the rig's bindings
// are there, and workerd's own where they are not. It takes the template's wrangler.jsonc.

import { DurableObject, WorkerEntrypoint } from "cloudflare:workers";

import { type DoubleEnv, installDouble } from "./container-double.ts";
import { intercepted } from "./intercepts.ts";

type Env = (DoubleEnv | { ENGINE: undefined }) & { SANDBOX: DurableObjectNamespace<Sandbox> };

interface Call {
  action: string;
  options: ContainerStartupOptions;
  number: number;
  url: string;
  key: string;
  script: string;
  props: object;
}

const failure = (error: unknown) => {
  const { message, exitCode } = error as Error & { exitCode?: unknown };
  return { message, exitCode };
};

export class Sandbox extends DurableObject<Env> {
  constructor(ctx: DurableObjectState, env: Env) {
    if (env.ENGINE) installDouble(ctx, env);
    super(ctx, env);
  }

  /** Tells a throw from a rejection, and gives `running` as it is straight after either. */
  override async fetch(request: Request): Promise<Response> {
    const container = this.ctx.container as Container;
    const call = await request.json<Call>();
    let outcome;
    try {
      outcome = await Promise.resolve(this.#make(container, call)).then(
        (value) => ({ value }),
        (error: unknown) => ({ rejected: failure(error) }),
      );
    } catch (error) {
      outcome = { threw: failure(error) };
    }
    return Response.json({ ...outcome, running: container.running });
  }

  #make(container: Container, call: Call): unknown {
    const { action, options, number, url, key, script, props } = call;
    const headers = { "evermore-runner-key": key };
    switch (action) {
      case "images":
        return container.images;
      case "start":
        return container.start(options);
      case "monitor":
        return container.monitor();
      case "destroy":
        return container.destroy();
      case "signal":
        return container.signal(number);
      case "setInactivityTimeout":
        return container.setInactivityTimeout(number);
      case "fetch":
        return container
          .getTcpPort(number)
          .fetch(url, { headers })
          .then(async (response) => ({ status: response.status, body: await response.json() }));
      case "run": {
        const body = JSON.stringify({ argv: ["sh", "-c", script], timeoutMs: 60_000 });
        return container
          .getTcpPort(number)
          .fetch(url, { method: "PUT", headers, body })
          .then(async (response) => [...(await response.bytes())]);
      }
      case "snapshotContainer":
        return container.snapshotContainer({});
      case "intercept": {
        const echo = (this.ctx.exports as { Echo(options: object): Fetcher }).Echo({ props });
        return container
          .interceptAllOutboundHttp(echo)
          .then(() => container.interceptOutboundHttps("*", echo));
      }
      case "abort":
        return this.ctx.abort("the test asked for a new instance");
      default:
        throw new Error(`there is no action ${action}`);
    }
  }
}

/** What an intercept hands a container's requests to. */
export class Echo extends WorkerEntrypoint {
  override fetch({ url, headers }: Request): Response {
    return Response.json({ url, host: headers.get("host"), props: this.ctx.props });
  }
}

/** Only because wrangler.jsonc binds it. */
export class Register extends DurableObject {}

export default {
  fetch(request, env, ctx) {
    const outbound = intercepted(request, ctx);
    if (outbound) return outbound;
    const object = env.SANDBOX.getByName(new URL(request.url).pathname.slice(1));
    return object.fetch(request).catch((error: unknown) => Response.json({ lost: failure(error) }));
  },
} satisfies ExportedHandler<Env>;
