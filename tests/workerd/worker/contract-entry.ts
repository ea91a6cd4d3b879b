// A Worker through which ../contract.ts calls `ctx.container`: the double where the rig's bindings
// are there, and workerd's own where they are not. It takes the template's wrangler.jsonc.

import { DurableObject } from "cloudflare:workers";

import { type DoubleEnv, installDouble } from "./container-double.ts";

type Env = (DoubleEnv | { ENGINE: undefined }) & { SANDBOX: DurableObjectNamespace<Sandbox> };

interface Call {
  action: string;
  options: ContainerStartupOptions;
  number: number;
  url: string;
  key: string;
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

  #make(container: Container, { action, options, number, url, key }: Call): unknown {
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
          .fetch(url, { headers: { "evermore-runner-key": key } })
          .then(async (response) => ({ status: response.status, body: await response.json() }));
      case "abort":
        return this.ctx.abort("the test asked for a new instance");
      default:
        throw new Error(`there is no action ${action}`);
    }
  }
}

/** Only because wrangler.jsonc binds it. */
export class Register extends DurableObject {}

export default {
  fetch(request, env) {
    const object = env.SANDBOX.getByName(new URL(request.url).pathname.slice(1));
    return object.fetch(request).catch((error: unknown) => Response.json({ lost: failure(error) }));
  },
} satisfies ExportedHandler<Env>;
