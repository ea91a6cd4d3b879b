// The container engine behind the double: one container for each Durable Object, and its faults.

import { EventEmitter, once } from "node:events";
import type { ServerResponse } from "node:http";

import type { Call } from "./json-server.ts";
import type { Boot, Machine } from "./machine.ts";

/** How long a container outlives its Durable Object if that has set no inactivity timeout. */
const UNSET_INACTIVITY_MS = 10_000;
const NO_CAPACITY = "there is no container instance that can be provided to this durable object";
/** The exit code of a container that was killed. */
const KILLED = 137;

/** A container's exit code, or the message of a failure that has none. */
type End = number | string;

interface StartOptions {
  image?: string;
  env?: Record<string, string>;
  enableInternet?: boolean;
}

export interface EngineMessage {
  id: string;
  lease: string;
  options: StartOptions;
  imageExists: boolean;
  ms: number;
  signal: number;
}

class Instance {
  readonly lease: string;
  readonly options: StartOptions;
  readonly stopped = Promise.withResolvers<End>();
  /** Open calls of `monitor()`. While there is one, the Durable Object is in memory. */
  readonly monitors = new Set<ServerResponse>();
  inactivityMs: number | null = null;
  port: number | null = null;
  #machine: Machine | undefined;
  #stopping = false;
  #sleep: NodeJS.Timeout | undefined;

  constructor(lease: string, options: StartOptions) {
    this.lease = lease;
    this.options = options;
  }

  /** Runs a fresh machine, in place of the one before if there is one. */
  async run(boot: (how: Boot) => Machine): Promise<void> {
    const before = this.#machine;
    this.#machine = undefined;
    await before?.kill();
    if (this.#stopping) return;
    const { env = {}, enableInternet: internet = false } = this.options;
    const machine = boot({ env, internet, port: this.port ?? 0 });
    this.#machine = machine;
    void machine.exited.then((code) => {
      if (this.#machine === machine) void this.stop(code);
    });
    this.port = await machine.listening;
  }

  async signal(number: number): Promise<void> {
    await this.#machine?.signal(number);
  }

  async stop(end: End): Promise<void> {
    if (!this.#stopping) {
      this.#stopping = true;
      clearTimeout(this.#sleep);
      await this.#machine?.kill();
      this.stopped.resolve(end);
    }
    await this.stopped.promise;
  }

  /** A container sleeps once its Durable Object has gone, whatever is running in it. */
  restartCountdown(): void {
    clearTimeout(this.#sleep);
    if (this.monitors.size > 0 || this.#stopping) return;
    this.#sleep = setTimeout(() => void this.stop(0), this.inactivityMs ?? UNSET_INACTIVITY_MS);
  }
}

export class Engine {
  /** How many more times each of these faults is played. */
  readonly faults = {
    "no-capacity": 0,
    "start-error": 0,
    "crash-on-start": 0,
    "fail-destroy": 0,
    "lose-update": 0,
  };
  /** What the fault `start-error` says. */
  startError = "";
  starts = 0;
  readonly #boot: (how: Boot) => Machine;
  readonly #instances = new Map<string, Instance>();
  /** What each object's latest container ended with. */
  readonly #ends = new Map<string, End>();
  readonly #events = new EventEmitter().setMaxListeners(0);
  #startDelayMs = 0;

  constructor(boot: (how: Boot) => Machine) {
    this.#boot = boot;
  }

  /** Also lets the starts that are waiting go on. */
  delayStarts(ms: number): void {
    this.#startDelayMs = ms;
    this.#events.emit("hurry");
  }

  /** Those of one lease, or all. */
  instances(lease: string | null = null): Instance[] {
    return [...this.#instances.values()].filter(
      (instance) => (lease ?? instance.lease) === instance.lease,
    );
  }

  async kill(lease: string | null, end: End = KILLED): Promise<void> {
    await Promise.all(this.instances(lease).map((instance) => instance.stop(end)));
  }

  async replace(lease: string | null): Promise<void> {
    await Promise.all(this.instances(lease).map((instance) => instance.run(this.#boot)));
  }

  /** Answers the double. */
  async serve({ url, body, response }: Call<EngineMessage>): Promise<unknown> {
    const instance = this.#instances.get(body.id);
    switch (url.pathname) {
      case "/attach":
        // Each instance of a Durable Object must set the timeout anew.
        if (instance) instance.inactivityMs = null;
        instance?.restartCountdown();
        return instance !== undefined;
      case "/start":
        if (instance) throw new Error("the container is already running");
        return this.#start(body);
      case "/monitor":
        if (!instance) return this.#ends.get(body.id);
        instance.monitors.add(response);
        instance.restartCountdown();
        response.on("close", () => {
          instance.monitors.delete(response);
          instance.restartCountdown();
        });
        return instance.stopped.promise;
      case "/inactivity":
        if (instance) instance.inactivityMs = body.ms;
        return instance?.restartCountdown();
      case "/port":
        return instance?.port;
      case "/destroy":
        if (this.#plays("fail-destroy")) throw new Error("Network connection lost.");
        return instance?.stop(KILLED);
      case "/signal":
        return instance?.signal(body.signal);
      case "/updates-to-lose": {
        const count = this.faults["lose-update"];
        this.faults["lose-update"] = 0;
        return count;
      }
      default:
        throw new Error(`the engine has no action ${url.pathname}`);
    }
  }

  #plays(fault: keyof Engine["faults"]): boolean {
    return this.faults[fault] > 0 && this.faults[fault]-- > 0;
  }

  #start({ id, lease, options, imageExists }: EngineMessage): void {
    if (!imageExists) return void this.#ends.set(id, "Container failed to start");
    if (this.#plays("no-capacity")) return void this.#ends.set(id, NO_CAPACITY);
    this.starts++;
    if (this.#plays("start-error")) return void this.#ends.set(id, this.startError);
    if (this.#plays("crash-on-start")) return void this.#ends.set(id, 1);
    const instance = new Instance(lease, options);
    this.#instances.set(id, instance);
    void instance.stopped.promise.then((end) => {
      this.#instances.delete(id);
      this.#ends.set(id, end);
    });
    instance.restartCountdown();
    const signal = AbortSignal.timeout(this.#startDelayMs);
    void once(this.#events, "hurry", { signal })
      .catch(() => {})
      .then(() => instance.run(this.#boot));
  }
}
