// Starts, watches, saves and destroys a lease's container, and reaches the runner in it.

import { call } from "./core.ts";
import type { Entrypoints } from "./env.ts";
import { log, messageOf, unavailable, within } from "./failure.ts";
import { readBody, UNTOUCHED } from "./http.ts";
import { constants, type Launch, type Outcome, type RunnerCall } from "./messages.generated.ts";
import type { Store } from "./store.ts";

const RUNNER_PORT = 8420;
/**
 * Cloudflare stops the container this long after its Durable Object was last active. Alarms come
 * far more often, so this only ends a container whose object can no longer run.
 */
const BACKSTOP_MS = 30 * 60_000;
const DESTROY_MS = 30_000;
const SNAPSHOT_MS = 10 * 60_000;
const READ_MS = 10 * 60_000;
const RUNNING: Outcome = {
  kind: "running",
  isolation: null,
  activeAt: null,
  abandonedAt: null,
  hasGateway: null,
};

export class LeaseContainer {
  readonly #ctx: DurableObjectState;
  readonly #container: Container;
  readonly #store: Store;
  /** Resolves once the latest container has stopped. */
  #stopped: Promise<Outcome> | undefined;
  /** Whether the latest container is known to have come up. */
  #cameUp: boolean;

  constructor(ctx: DurableObjectState, store: Store) {
    if (!ctx.container) throw new Error("wrangler.jsonc gives the class Sandbox no container");
    this.#ctx = ctx;
    this.#container = ctx.container;
    this.#store = store;
    this.#cameUp = ctx.container.running;
  }

  get image(): string {
    const image = this.#container.images.sandbox;
    if (!image) throw new Error('wrangler.jsonc names no container image "sandbox"');
    return image;
  }

  /** Does not wait for the runner. The container gets its key, and nothing else of the Worker's. */
  async start({ generation, spec, origin }: Launch): Promise<Outcome> {
    // Whoever's files they are, their handle is the id of a container snapshot.
    const source = origin ? { containerSnapshot: { id: origin.handle } } : { image: this.image };
    const key = this.#store.prepareBoot(spec.egress ? generation : undefined);
    const env = { ...spec.env, EVERMORE_RUNNER_KEY: key };
    const enableInternet = spec.network === "private";
    const instance = spec.instanceType as ContainerStartupOptions["instance"];
    this.#container.start({ ...source, instance, enableInternet, env });
    this.#stopped = undefined;
    this.#cameUp = false;
    void this.watch();
    await this.#intercept();
    return RUNNING;
  }

  /** What has become of the container that an earlier instance of this object left. */
  async find(): Promise<Outcome> {
    // That instance may have gone between the start and the intercepts.
    if (this.#runs()) await this.#intercept();
    return this.#runs() ? RUNNING : this.watch();
  }

  /** Without these, a sandbox with an allow-list reaches nothing at all. */
  async #intercept(): Promise<void> {
    const { id, interceptsFor: generation } = this.#store.identity;
    if (!generation) return;
    const outbound = (this.#ctx.exports as Entrypoints).Outbound({ props: { id, generation } });
    try {
      await this.#container.interceptAllOutboundHttp(outbound);
      await this.#container.interceptOutboundHttps("*", outbound);
    } catch (error) {
      // If it has stopped, the cause of that says more.
      if (this.#runs()) throw unavailable(`the allow-list is not in place: ${messageOf(error)}`);
    }
  }

  /** Saves the files of the running container, which runs on. */
  async snapshot(): Promise<Outcome> {
    try {
      const { id, size } = await within(SNAPSHOT_MS, this.#container.snapshotContainer({}));
      return { kind: "saved", handle: id, bytes: size };
    } catch (error) {
      throw unavailable(`Cloudflare has not made the snapshot: ${messageOf(error)}`);
    }
  }

  watch(): Promise<Outcome> {
    this.keepAwake();
    return (this.#stopped ??= this.#monitor());
  }

  async #monitor(): Promise<Outcome> {
    const { cause, sure } = await this.#container.monitor().then(
      () => call("stopCause", { exitCode: 0, message: "" }),
      (error: unknown) => {
        const { exitCode: given } = error as { exitCode?: unknown };
        const exitCode = typeof given === "number" ? given : null;
        return call("stopCause", { exitCode, message: messageOf(error) });
      },
    );
    // `running` is false now in either case, and only a new instance asks Cloudflare afresh.
    if (!sure && this.#cameUp) this.#ctx.abort("the connection to the container was lost");
    return { kind: "stopped", cause, at: null, kept: null };
  }

  keepAwake(): void {
    if (!this.#container.running) return;
    this.#container.setInactivityTimeout(BACKSTOP_MS).catch((error: unknown) => {
      if (this.#container.running) log("warn", "timeout_not_set", { message: messageOf(error) });
    });
  }

  /** Sends no headers but `init`'s and the runner's own, so the bridge's token stays out of here. */
  async send(
    { bootId, holder }: { bootId: string | null; holder?: number | null },
    path: string,
    init: Pick<RequestInit, "method" | "body" | "signal" | "headers">,
  ): Promise<Response> {
    const headers = new Headers(init.headers);
    headers.set("evermore-runner-key", this.#store.identity.runnerKey);
    if (bootId !== null) headers.set("evermore-boot-id", bootId);
    if (holder != null) headers.set("evermore-holder", String(holder));
    // workerd rebuilds a port that has failed only when it is asked for again.
    const port = this.#container.getTcpPort(RUNNER_PORT);
    const response = await port.fetch(`http://runner${path}`, { ...init, headers, ...UNTOUCHED });
    this.#cameUp = true;
    return response;
  }

  /** A request of the core's own, whose answer the core reads. */
  async callRunner({ path, body, bootId, timeoutMs }: RunnerCall): Promise<Outcome> {
    const method = body === null ? "GET" : "POST";
    const signal = AbortSignal.timeout(timeoutMs);
    try {
      const response = await this.send({ bootId }, path, { method, body, signal });
      const answer = await readBody(response, constants.maxBodyBytes);
      return { kind: "answered", status: response.status, body: await answer.text() };
    } catch (error) {
      throw unavailable(messageOf(error));
    }
  }

  /** The body of a runner's answer to a GET, as it arrives. */
  async read(boot: { bootId: string }, path: string): Promise<AsyncIterable<Uint8Array>> {
    const response = await this.send(boot, path, { signal: AbortSignal.timeout(READ_MS) });
    if (!response.ok || !response.body) throw unavailable(`its runner said ${response.status}`);
    return response.body as AsyncIterable<Uint8Array>;
  }

  /** Returns only on proof that no container runs. Cloudflare has no call to remove a snapshot. */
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
