// The container engine behind the double: one container for each Durable Object, and its faults.

import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";

import { type End, Instance, type Platform, type StartOptions } from "./instance.ts";
import type { Scheme } from "./intercepts.ts";
import type { Call } from "./json-server.ts";

const NO_CAPACITY = "there is no container instance that can be provided to this durable object";
/** The exit code of a container that was killed. */
const KILLED = 137;

export interface EngineMessage {
  id: string;
  lease: string;
  options: StartOptions;
  /** Those that are deployed. */
  images: string[];
  ms: number;
  signal: number;
  scheme: Scheme;
  target: string;
}

/** A wait that a test sets. */
class Delay {
  readonly #events = new EventEmitter().setMaxListeners(0);
  #ms = 0;

  /** Also lets those that are waiting go on. */
  set(ms: number): void {
    this.#ms = ms;
    this.#events.emit("hurry");
  }

  async wait(): Promise<void> {
    await once(this.#events, "hurry", { signal: AbortSignal.timeout(this.#ms) }).catch(() => {});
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
    "fail-snapshot": 0,
  };
  /** What the fault `start-error` says. */
  startError = "";
  starts = 0;
  snapshotsAsked = 0;
  /** The image of each, by its id; null for one that has been lost. */
  readonly snapshots = new Map<string, string | null>();
  readonly startDelay = new Delay();
  readonly snapshotDelay = new Delay();
  readonly #platform: Platform;
  readonly #instances = new Map<string, Instance>();
  /** What each object's latest container ended with. */
  readonly #ends = new Map<string, End>();

  constructor(platform: Platform) {
    this.#platform = platform;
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
    await Promise.all(this.instances(lease).map((instance) => instance.run()));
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
      case "/snapshot":
        if (!instance) throw new Error("snapshotContainer() requires a running container.");
        return this.#snapshot(instance);
      case "/intercept":
        return instance?.intercept(body.scheme, body.target);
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

  async #snapshot(instance: Instance): Promise<{ id: string; size: number }> {
    this.snapshotsAsked++;
    await this.snapshotDelay.wait();
    if (this.#plays("fail-snapshot")) throw new Error("Network connection lost.");
    const id = randomUUID();
    const size = await instance.snapshot(id);
    this.snapshots.set(id, instance.image);
    return { id, size };
  }

  #start({ id, lease, options, images }: EngineMessage): void {
    const from = options.containerSnapshot?.id;
    const image = from ? this.snapshots.get(from) : options.image;
    if (from && !image) return void this.#ends.set(id, `Snapshot "${from}" was not found.`);
    // A snapshot restores its own image, whatever has been deployed since.
    if (!image || (!from && !images.includes(image)))
      return void this.#ends.set(id, "Container failed to start");
    if (this.#plays("no-capacity")) return void this.#ends.set(id, NO_CAPACITY);
    this.starts++;
    if (this.#plays("start-error")) return void this.#ends.set(id, this.startError);
    if (this.#plays("crash-on-start")) return void this.#ends.set(id, 1);
    const instance = new Instance(this.#platform, lease, options, image);
    this.#instances.set(id, instance);
    void instance.stopped.promise.then((end) => {
      this.#instances.delete(id);
      this.#ends.set(id, end);
    });
    instance.restartCountdown();
    void this.startDelay.wait().then(() => instance.run(from));
  }
}
