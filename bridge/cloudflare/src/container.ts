// Starts, watches and destroys a lease's container.

import type { LeaseRecord } from "./lease.ts";
import { messageOf, Refusal } from "./refusal.ts";
import { within } from "./waiting.ts";

const RUNNER_PORT = 8420;
/**
 * Cloudflare stops the container this long after its Durable Object was last active. Alarms come
 * far more often, so this only ends a container whose object can no longer run.
 */
const BACKSTOP_MS = 30 * 60_000;
const DESTROY_MS = 30_000;

/** Cloudflare tells these apart only by their text. */
const NO_CAPACITY = /no container instance|too many containers|number of running container/i;
const EXITED = /exited|exit code|signalled the container/i;

/** `sure` is false if all that was lost may be the connection to it. */
type OnStop = (sure: boolean) => void;

export class LeaseContainer {
  readonly #container: Container;
  readonly #onStop: OnStop;
  /** Resolves with the reason once the latest container has stopped. */
  #stopped = Promise.resolve("it is not running");

  constructor(container: Container | undefined, onStop: OnStop) {
    if (!container) throw new Error("wrangler.jsonc gives the class Sandbox no container");
    this.#container = container;
    this.#onStop = onStop;
  }

  get running(): boolean {
    return this.#container.running;
  }

  /** Never kept, since a port that has failed is rebuilt only by the next `getTcpPort()`. */
  get port(): Fetcher {
    return this.#container.getTcpPort(RUNNER_PORT);
  }

  /** Returns at once. The container gets the lease's key, and nothing else of the Worker's. */
  start(lease: LeaseRecord, key: string): void {
    const image = this.#container.images.sandbox;
    if (!image) throw new Error('wrangler.jsonc names no container image "sandbox"');
    this.#container.start({
      image,
      instance: lease.instanceType,
      enableInternet: lease.internet,
      env: { EVERMORE_RUNNER_KEY: key },
    });
    this.watch();
  }

  /** Needed after each start, and again by each new instance of the Durable Object. */
  watch(): void {
    this.#stopped = this.#container.monitor().then(() => "the runner exited", messageOf);
    void this.#stopped.then((reason) => {
      this.#onStop(EXITED.test(reason));
    });
    this.keepAwake();
  }

  keepAwake(): void {
    this.#container.setInactivityTimeout(BACKSTOP_MS).catch((error: unknown) => {
      if (this.running) console.warn(`can't set the inactivity timeout: ${messageOf(error)}`);
    });
  }

  /** What to tell a client whose container stopped before its runner answered. */
  async startFailure(): Promise<Refusal> {
    const reason = await this.#stopped;
    if (NO_CAPACITY.test(reason)) {
      return new Refusal(
        "no_capacity",
        `Cloudflare has no container instance free: ${reason}`,
        "this usually passes; if it does not, release leases or raise the account's container limits",
      );
    }
    return new Refusal(
      EXITED.test(reason) ? "internal_error" : "unavailable",
      `the container stopped as it started: ${reason}`,
      "the image must be for linux/amd64 and keep the template's ENTRYPOINT; its logs are in Cloudflare's dashboard",
    );
  }

  /** Returns only on proof that no container runs. */
  async destroy(): Promise<void> {
    if (!this.running) return;
    const gone = this.#container.destroy().then(() => this.#stopped);
    const trouble = await within(DESTROY_MS, gone.catch(messageOf), () => "no answer in time");
    if (this.#container.running) {
      throw new Refusal(
        "unavailable",
        `Cloudflare has not confirmed the container's end: ${trouble}`,
      );
    }
  }
}
