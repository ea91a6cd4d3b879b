// Cloudflare's published bridge, routes and warm pool alike, on Node. Its `Sandbox` Durable Objects
// are replaced by stand-in containers.

import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { build } from "esbuild";

import type { Containers, ExecOptions, Result } from "./containers.ts";

interface Published {
  bridge(worker: object): { fetch(request: Request, env: object, ctx: object): Promise<Response> };
  WarmPool: new (ctx: object, env: object) => object;
}

interface StreamOptions extends ExecOptions {
  onComplete?: (result: Result) => void;
}

/** What the package imports from the Workers runtime. */
const RUNTIME = `
  export class DurableObject { constructor(ctx, env) { Object.assign(this, { ctx, env }); } }
  export class WorkerEntrypoint {}
  export class RpcTarget {}
  export const tracing = undefined;
  export const env = { Sandbox: true, WarmPool: true, SANDBOX_API_KEY: true };`;

async function load(folder: string): Promise<Published> {
  const [runtime, outfile] = [join(folder, "runtime.mjs"), join(folder, "bridge.mjs")];
  writeFileSync(runtime, RUNTIME);
  await build({
    stdin: {
      contents: 'export * from "@cloudflare/sandbox/bridge"',
      resolveDir: import.meta.dirname,
    },
    alias: { "cloudflare:workers": runtime },
    bundle: true,
    format: "esm",
    platform: "node",
    outfile,
  });
  return (await import(outfile)) as Published;
}

function sandbox(containers: Containers, name: string) {
  return {
    configure: async () => {},
    startAndWaitForPorts: async () => void (await containers.wake(name).machine.listening),
    getState: async () => ({ status: containers.running.has(name) ? "healthy" : "stopped" }),
    destroy: () => containers.destroy(name),
    writeFile: async (path: string, base64: string) =>
      containers.wake(name).writeFile(path, base64),
    async execWithSessionToken(command: string, _token: string, options: StreamOptions = {}) {
      const result = await containers.wake(name).exec(command, { onOutput: options.onOutput });
      options.onComplete?.(result);
      return result;
    },
  };
}

const namespace = (get: (name: string) => object) => ({ idFromName: (name: string) => name, get });

export async function stockBridge(containers: Containers, token: string, folder: string) {
  const { bridge, WarmPool } = await load(folder);
  // The pool logs each start, and stdout is for the two addresses.
  console.info = () => {};
  // The routes leave a promise to reject when a client has gone, which a Worker survives.
  process.on("unhandledRejection", () => {});
  const env = {
    SANDBOX_API_KEY: token,
    WARM_POOL_MAX_INSTANCES: `${containers.limit}`,
    Sandbox: namespace((name) => sandbox(containers, name)),
    WarmPool: namespace((): object => pool),
  };
  // The pool is never evicted here, and keeps no container warm.
  const nothing = async () => {};
  const storage = { get: nothing, put: nothing, delete: nothing };
  const ctx = { storage: { ...storage, getAlarm: nothing, setAlarm: nothing }, waitUntil() {} };
  const pool = new WarmPool(ctx, env);
  const worker = bridge({});
  return (request: Request) => worker.fetch(request, env, ctx);
}
