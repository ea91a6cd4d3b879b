// Starts, watches and destroys a lease's container, and reaches the runner in it.

import { stopCause } from "./core.ts";
import { log, messageOf, unavailable, within } from "./failure.ts";
import type { Launch, Outcome } from "./messages.ts";

const RUNNER_PORT = 8420;
/**
 * Cloudflare stops the container this long after its Durable Object was last active. Alarms come
 * far more often, so this only ends a container whose object can no longer run.
 */
const BACKSTOP_MS = 30 * 60_000;
const DESTROY_MS = 30_000;

export class LeaseContainer {
  readonly #ctx: DurableObjectState;
  readonly #container: Container;
  /** Resolves once the latest container has stopped. */
  #stopped: Promise<Outcome> | undefined;
  /** Whether the latest container is known to have come up. */
  #cameUp: boolean;

  constructor(ctx: DurableObjectState) {
    if (!ctx.container) throw new Error("wrangler.jsonc gives the class Sandbox no container");
    this.#ctx = ctx;
    this.#container = ctx.container;
    this.#cameUp = ctx.container.running;
  }

  /** Returns at once. The container gets the lease's key, and nothing else of the Worker's. */
  start({ instanceType, internet, spec }: Launch, key: string): void {
    const image = this.#container.images.sandbox;
    if (!image) throw new Error('wrangler.jsonc names no container image "sandbox"');
    const env = { ...spec.env, EVERMORE_RUNNER_KEY: key };
    this.#container.start({ image, instance: instanceType, enableInternet: internet, env });
    [this.#stopped, this.#cameUp] = [undefined, false];
    void this.watch();
  }

  /** What has become of the container that an earlier instance of this object left. */
  async find(): Promise<Outcome> {
    return this.#container.running ? { kind: "running" } : this.watch();
  }

  watch(): Promise<Outcome> {
    this.keepAwake();
    return (this.#stopped ??= this.#monitor());
  }

  async #monitor(): Promise<Outcome> {
    const { cause, sure } = await this.#container.monitor().then(
      () => stopCause(0, ""),
      (error: unknown) => {
        const { exitCode } = error as { exitCode?: unknown };
        return stopCause(typeof exitCode === "number" ? exitCode : null, messageOf(error));
      },
    );
    // `running` is false now in either case, and only a new instance asks Cloudflare afresh.
    if (!sure && this.#cameUp) this.#ctx.abort("the connection to the container was lost");
    return { kind: "stopped", cause };
  }

  keepAwake(): void {
    if (!this.#container.running) return;
    this.#container.setInactivityTimeout(BACKSTOP_MS).catch((error: unknown) => {
      if (this.#container.running) log("warn", "timeout_not_set", { message: messageOf(error) });
    });
  }

  /** workerd rebuilds a port that has failed only when it is asked for again. */
  async fetch(path: string, init: RequestInit): Promise<Response> {
    const port = this.#container.getTcpPort(RUNNER_PORT);
    const response = await port.fetch(`http://runner${path}`, { ...init, redirect: "manual" });
    this.#cameUp = true;
    return response;
  }

  /** Returns only on proof that no container runs. */
  async destroy(): Promise<void> {
    if (!this.#container.running) return;
    const stopped = this.watch();
    const gone = this.#container.destroy().then(() => stopped);
    const trouble = await within(DESTROY_MS, gone).then(() => "it still runs", messageOf);
    if (this.#runs()) throw unavailable(`Cloudflare has not ended the container: ${trouble}`);
  }

  /** A method, since the type checker takes a property to stay as it was last seen. */
  #runs(): boolean {
    return this.#container.running;
  }
}
