// One Durable Object's container, from its start to its end.

import type { ServerResponse } from "node:http";

import type { Intercepts, Scheme } from "./intercepts.ts";
import type { Boot, Machine } from "./machine.ts";

/** How long a container outlives its Durable Object if that has set no inactivity timeout. */
const UNSET_INACTIVITY_MS = 10_000;

/** A container's exit code, or the message of a failure that has none. */
export type End = number | string;

export interface StartOptions {
  image?: string;
  containerSnapshot?: { id: string };
  env?: Record<string, string>;
  enableInternet?: boolean;
}

/** How the rig makes a container's parts. */
export interface Platform {
  boot(how: Boot): Machine;
  intercepts(machine: Machine): Intercepts;
}

export class Instance {
  readonly lease: string;
  readonly options: StartOptions;
  readonly image: string;
  readonly stopped = Promise.withResolvers<End>();
  /** Open calls of `monitor()`. While there is one, the Durable Object is in memory. */
  readonly monitors = new Set<ServerResponse>();
  inactivityMs: number | null = null;
  port: number | null = null;
  readonly #platform: Platform;
  readonly #booted = Promise.withResolvers<undefined>();
  #machine: Machine | undefined;
  #intercepts: Intercepts | undefined;
  #stopping = false;
  #sleep: NodeJS.Timeout | undefined;

  constructor(platform: Platform, lease: string, options: StartOptions, image: string) {
    this.#platform = platform;
    this.image = image;
    this.lease = lease;
    this.options = options;
  }

  /** Runs a fresh machine, in place of the one before if there is one. */
  async run(from?: string): Promise<void> {
    const before = this.#machine;
    this.#machine = undefined;
    await before?.kill();
    if (this.#stopping) return;
    const { env = {}, enableInternet: internet = false } = this.options;
    const machine = this.#platform.boot({ env, internet, port: this.port ?? 0, from });
    [this.#machine, this.#intercepts] = [machine, undefined];
    void machine.exited.then((code) => {
      if (this.#machine === machine) void this.stop(code);
    });
    this.port = await machine.listening;
    this.#booted.resolve(undefined);
  }

  async snapshot(id: string): Promise<number> {
    return (await this.#running()).snapshot(id);
  }

  async intercept(scheme: Scheme, target: string): Promise<void> {
    if (this.options.enableInternet) throw new Error("the double intercepts only closed networks");
    const machine = await this.#running();
    await (this.#intercepts ??= this.#platform.intercepts(machine)).set(scheme, target);
  }

  async #running(): Promise<Machine> {
    await Promise.race([this.#booted.promise, this.stopped.promise]);
    if (this.#stopping || !this.#machine) throw new Error("The container is not running.");
    return this.#machine;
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
