// Stands in for `ctx.container`. It keeps the rules of workerd's own class, and leaves the
// containers to the engine in ../rig/engine.ts. ../contract.test.ts holds both to those rules.

import { targetOf, watchExports } from "./intercepts.ts";

const RUNNER_PORT = 8420;
const MAX_INACTIVITY_MS = 6 * 3_600_000;
const INSTANCE_TYPES: ContainerStartupOptions["instance"][] = [
  "lite",
  "basic",
  "standard-1",
  "standard-2",
  "standard-3",
  "standard-4",
];

/** The bindings that the rig adds to the template's. */
export interface DoubleEnv {
  ENGINE: Fetcher;
  LOOPBACK: Fetcher;
  IMAGES: Record<string, string>;
}

/** For a Durable Object's constructor, before anything reads `ctx.container`. */
export function installDouble(ctx: DurableObjectState, env: DoubleEnv): void {
  const container = new ContainerDouble(env, ctx.id);
  watchExports(ctx);
  Object.defineProperty(ctx, "container", { value: container });
  // Blocks run in order, so the object's own finds `running` true or false, as on Cloudflare.
  void ctx.blockConcurrencyWhile(() => container.attach());
}

class ContainerDouble implements Container {
  readonly images: Record<string, string>;
  readonly #env: DoubleEnv;
  readonly #id: DurableObjectId;
  #running = false;
  /** How the latest container ends, which is kept once it has. */
  #stopped: Promise<void> | undefined;
  /** Where the engine says that the runner listens, once it does. */
  #port: number | null = null;
  /** `start` returns at once, and later calls must not overtake it. */
  #started: Promise<unknown> = Promise.resolve();

  constructor(env: DoubleEnv, id: DurableObjectId) {
    this.#env = env;
    this.#id = id;
    this.images = env.IMAGES;
  }

  /** What workerd does before it constructs the Durable Object. */
  async attach(): Promise<void> {
    if (await this.#call<boolean>("attach")) this.#watch();
  }

  get running(): boolean {
    return this.#running;
  }

  start(options: ContainerStartupOptions = {}): void {
    if (this.#running)
      throw new Error("start() cannot be called on a container that is already running.");
    if (!INSTANCE_TYPES.includes(options.instance ?? "lite")) {
      throw new TypeError("Invalid container instance type.");
    }
    if ("image" in options && "containerSnapshot" in options) {
      throw new TypeError("`image` and `containerSnapshot` are mutually exclusive.");
    }
    const images = Object.values(this.images);
    this.#started = this.#call("start", { lease: this.#id.name, options, images }).catch(
      (error: unknown) => console.error(error),
    );
    this.#watch();
  }

  /** `running` follows the container whether or not anyone calls `monitor()`. */
  #watch(): void {
    this.#running = true;
    this.#stopped = this.#call<number | string | null>("monitor")
      .then((end) => {
        if (typeof end === "string") throw new Error(end);
        if (!end) return;
        const error = new Error(`Container exited with unexpected exit code: ${end}`);
        throw Object.assign(error, { exitCode: end });
      })
      .finally(() => {
        this.#running = false;
        this.#port = null;
      });
    this.#stopped.catch(() => {});
  }

  async monitor(): Promise<void> {
    if (!this.#stopped)
      throw new Error("monitor() cannot be called on a container that is not running.");
    return this.#stopped;
  }

  async destroy(): Promise<void> {
    if (!this.#running) return;
    const stopped = this.#stopped;
    await this.#call("destroy");
    await stopped?.catch(() => {});
  }

  signal(signal: number): void {
    if (!this.#running)
      throw new Error("signal() cannot be called on a container that is not running.");
    void this.#call("signal", { signal });
  }

  async setInactivityTimeout(durationMs: number | bigint): Promise<void> {
    if (durationMs <= 0 || durationMs > MAX_INACTIVITY_MS)
      throw new TypeError("Invalid inactivity timeout.");
    await this.#call("inactivity", { ms: Number(durationMs) });
  }

  /** workerd rebuilds a failed port only here, so one that has failed to connect stays failed. */
  getTcpPort(port: number): Fetcher {
    let failed = false;
    const send: Fetcher["fetch"] = async (input, init) => {
      const url = new URL(input instanceof Request ? input.url : input);
      if (url.protocol !== "http:") throw new Error("Connecting to a container needs plain HTTP.");
      this.#port ??= await this.#call<number | null>("port");
      failed ||= port !== RUNNER_PORT || this.#port === null;
      if (failed) {
        throw new Error(`The container is not listening in the TCP address 10.0.0.1:${port}`);
      }
      url.host = `127.0.0.1:${this.#port}`;
      return this.#env.LOOPBACK.fetch(
        url,
        input instanceof Request ? new Request(input, init) : init,
      );
    };
    return { fetch: send, connect: unplayed };
  }

  async snapshotContainer(): Promise<ContainerSnapshot> {
    if (!this.#running)
      throw new Error("snapshotContainer() cannot be called on a container that is not running.");
    return this.#call("snapshot");
  }

  async interceptAllOutboundHttp(fetcher: Fetcher): Promise<void> {
    await this.#call("intercept", { scheme: "http", target: targetOf(fetcher) });
  }

  async interceptOutboundHttps(hosts: string, fetcher: Fetcher): Promise<void> {
    if (hosts !== "*") unplayed();
    await this.#call("intercept", { scheme: "https", target: targetOf(fetcher) });
  }

  exec = unplayed;
  inspect = unplayed;
  interceptOutboundHttp = unplayed;

  async #call<T>(action: string, message = {}): Promise<T> {
    await this.#started;
    const body = JSON.stringify({ id: this.#id.toString(), ...message });
    const response = await this.#env.ENGINE.fetch(`http://engine/${action}`, {
      method: "POST",
      body,
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json<T>();
  }
}

function unplayed(): never {
  throw new Error("the double does not play this part of the container API");
}
