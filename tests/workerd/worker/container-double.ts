// Stands in for `ctx.container`. It keeps the rules of workerd's own class, and leaves the
// containers to the engine in ../rig/engine.ts.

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

export class ContainerDouble implements Container {
  readonly images: Record<string, string>;
  readonly #engine: Fetcher;
  readonly #id: DurableObjectId;
  #running = false;
  /** Where the engine says that the runner listens, once it does. */
  #port: number | null = null;
  /** `start` returns at once, and later calls must not overtake it. */
  #started: Promise<unknown> = Promise.resolve();

  constructor(engine: Fetcher, id: DurableObjectId, images: Record<string, string>) {
    this.#engine = engine;
    this.#id = id;
    this.images = images;
  }

  /** What workerd does before it constructs the Durable Object. */
  async attach(): Promise<void> {
    this.#running = await this.#call<boolean>("attach");
  }

  get running(): boolean {
    return this.#running;
  }

  start(options: ContainerStartupOptions = {}): void {
    if (this.#running)
      throw new Error("start() cannot be called on a container that is already running.");
    if (!Object.values(this.images).includes(options.image ?? ""))
      throw new Error("No such image.");
    if (!INSTANCE_TYPES.includes(options.instance ?? "lite")) {
      throw new Error("Invalid container instance type.");
    }
    this.#running = true;
    this.#started = this.#call("start", { lease: this.#id.name, options });
  }

  async #stopped(): Promise<void> {
    try {
      const error = await this.#call<string | null>("monitor");
      if (error !== null) throw new Error(error);
    } finally {
      this.#running = false;
      this.#port = null;
    }
  }

  monitor(): Promise<void> {
    if (!this.#running)
      throw new Error("monitor() cannot be called on a container that is not running.");
    return this.#stopped();
  }

  async destroy(): Promise<void> {
    if (this.#running) await this.#call("destroy");
  }

  async setInactivityTimeout(durationMs: number | bigint): Promise<void> {
    if (durationMs <= 0 || durationMs > MAX_INACTIVITY_MS)
      throw new TypeError("Invalid inactivity timeout.");
    await this.#call("inactivity", { ms: Number(durationMs) });
  }

  getTcpPort(port: number): Fetcher {
    const send: Fetcher["fetch"] = async (input, init) => {
      const url = new URL(input instanceof Request ? input.url : input);
      if (url.protocol !== "http:") throw new Error("Connecting to a container needs plain HTTP.");
      this.#port ??= await this.#call<number | null>("port");
      if (port !== RUNNER_PORT || this.#port === null) {
        throw new Error(`The container is not listening in the TCP address 10.0.0.1:${port}`);
      }
      url.host = `127.0.0.1:${this.#port}`;
      return fetch(url, input instanceof Request ? new Request(input, init) : init);
    };
    return { fetch: send, connect: unplayed };
  }

  signal = unplayed;
  exec = unplayed;
  inspect = unplayed;
  snapshotContainer = unplayed;
  interceptOutboundHttp = unplayed;
  interceptOutboundHttps = unplayed;
  interceptAllOutboundHttp = unplayed;

  async #call<T>(action: string, message = {}): Promise<T> {
    await this.#started;
    const body = JSON.stringify({ id: this.#id.toString(), ...message });
    const response = await this.#engine.fetch(`http://engine/${action}`, { method: "POST", body });
    if (!response.ok) throw new Error(await response.text());
    return response.json<T>();
  }
}

function unplayed(): never {
  throw new Error("the double does not play this part of the container API");
}
