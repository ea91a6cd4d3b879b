// The routes of the 0.1 bridge, on the same leases. Its client names no generation, renews
// nothing and repeats nothing, so the waiting that the plugin does is done here.

import type { Env } from "./env.ts";
import { FieldFinder } from "./field-finder.ts";
import { Fields } from "./fields.ts";
import { chunksOf, noSuchRoute, readJson, reply } from "./http.ts";
import { idForRun, leaseId, randomHex, reusableId } from "./ids.ts";
import type { Acquire } from "./lease.ts";
import { DEFAULT_INSTANCE_TYPE, parseOwner, VERSION } from "./messages.ts";
import {
  type ErrorBody,
  invalid,
  type Outcome,
  reach,
  Refusal,
  STATUS,
  valueOf,
} from "./refusal.ts";
import { toRunner } from "./sandbox.ts";
import {
  leaseReply,
  optionalFlag,
  optionalText,
  parseSettings,
  requiredText,
  type Settings,
} from "./settings-v1.ts";

/** The host is known under two names, and its 0.1 plugin uses its own. */
export const PREFIX_V1 = /^\/api\/(?:evermore|paperclip)-sandbox\/v1(?=\/)/;
const MAX_EXEC_BYTES = 100_000_000;
const PERSIST_MS = 120_000;
const PAUSE_MS = 500;

type Stub = ReturnType<Env["SANDBOX"]["getByName"]>;

export async function routeV1(request: Request, url: URL, env: Env): Promise<Response> {
  const route = `${request.method} ${url.pathname.replace(PREFIX_V1, "").replace(/\/+$/, "")}`;
  const client = new Client(env, request.signal);
  const body = async () => new Fields(await readJson(request));
  switch (route) {
    case "GET /health": {
      const capabilities = { reuseLease: true, namedSessions: true, previewUrls: false };
      return reply({ ok: true, provider: "cloudflare", bridgeVersion: VERSION, capabilities });
    }
    case "POST /probe":
      return reply(await client.probe(parseSettings(await body())));
    case "POST /leases/acquire":
      return reply(await client.acquire(await body()));
    case "POST /leases/resume":
      return reply(await client.resume(await body()));
    case "POST /leases/release":
      await client.release(await body());
      return reply({ ok: true });
    case "POST /exec":
      return client.exec(request);
  }
  const id = /^DELETE \/leases\/([^/]+)$/.exec(route)?.[1];
  if (id === undefined) throw noSuchRoute(request);
  await client.destroy(leaseId(id));
  return reply({ ok: true });
}

/** The 0.1 bridge has fewer codes, and no field for a hint. */
export function errorReplyV1({ error, message, hint }: ErrorBody): Response {
  const text = hint ? `${message}; ${hint}` : message;
  if (error === "lease_lost") return reply({ error: "sandbox_state_lost", message: text }, 409);
  if (STATUS[error] === 400) return reply({ error: "invalid_request", message: text }, 400);
  const kept = error === "unauthorized" || error === "not_found" || error === "too_large";
  return reply(
    { error: kept ? error : "internal_error", message: text },
    kept ? STATUS[error] : 500,
  );
}

/** Does for one request of a 0.1 client what the plugin would do. */
class Client {
  readonly #env: Env;
  readonly #gone: AbortSignal;

  constructor(env: Env, gone: AbortSignal) {
    this.#env = env;
    this.#gone = gone;
  }

  async probe(settings: Settings) {
    const id = await idForRun("probe", settings.normalizeId);
    // Should this request be cut off, the sandbox soon ends by itself.
    await this.#obtain(id, { ...settings, keepAlive: false, sleepAfterMs: 60_000 }, false, {});
    try {
      const command = { providerLeaseId: id, command: "pwd", cwd: settings.cwd, timeoutMs: 30_000 };
      const result = new Fields(await readJson(await this.#run(id, JSON.stringify(command))));
      const metadata = {
        provider: "cloudflare",
        remoteCwd: settings.cwd,
        namedSessions: settings.sessionStrategy === "named",
        stdout: result.text("stdout"),
      };
      return {
        ok: true,
        summary: "The bridge started a sandbox and ran a command in it.",
        metadata,
      };
    } finally {
      await this.destroy(id);
    }
  }

  async acquire(body: Fields) {
    const [environmentId, runId] = [
      requiredText(body, "environmentId"),
      requiredText(body, "runId"),
    ];
    const settings = parseSettings(body);
    const reusable = optionalFlag(body, "reuseLease", false);
    const id = await (reusable
      ? reusableId(environmentId, settings.normalizeId)
      : idForRun(runId, settings.normalizeId));
    await this.#obtain(id, settings, reusable, {
      environmentId,
      runId,
      issueId: optionalText(body, "issueId"),
    });
    return leaseReply(id, settings, false);
  }

  async resume(body: Fields) {
    const id = leaseId(requiredText(body, "providerLeaseId"));
    const settings = parseSettings(body);
    await this.#persist(id, (sandbox) => sandbox.resume(null, null, false, settings));
    return leaseReply(id, settings, true);
  }

  async release(body: Fields): Promise<void> {
    const id = optionalText(body, "providerLeaseId");
    if (id === undefined) return;
    if (!optionalFlag(body, "reuseLease", false)) return this.destroy(leaseId(id));
    await this.#persist(leaseId(id), (sandbox) => sandbox.keep(null, null, false)).catch(
      (error: unknown) => {
        if (!(error instanceof Refusal && error.body.error === "lease_lost")) throw error;
      },
    );
  }

  async destroy(id: string): Promise<void> {
    await this.#persist(id, (sandbox) => sandbox.destroy(null, null, null));
  }

  /** Holds the body back only until its lease is named, which the 0.1 plugin does first. */
  async exec(request: Request): Promise<Response> {
    const chunks = chunksOf(request, MAX_EXEC_BYTES);
    const finder = new FieldFinder("providerLeaseId");
    const head: Uint8Array[] = [];
    let id: string | undefined;
    while (id === undefined) {
      const next = await chunks.next();
      if (next.done) throw invalid("the body must be a JSON object with a providerLeaseId");
      head.push(next.value);
      id = finder.push(next.value);
    }
    const whole = new ReadableStream<Uint8Array>({
      async pull(controller) {
        const chunk = head.shift() ?? (await chunks.next()).value;
        if (chunk) controller.enqueue(chunk);
        else controller.close();
      },
    });
    return this.#run(leaseId(id), whole);
  }

  /** Never repeated: a 0.1 command has no id, so it could run twice. */
  async #run(id: string, body: BodyInit): Promise<Response> {
    const request = toRunner(null, "/exec", { method: "POST", body, signal: this.#gone });
    const response = await reach(this.#env.SANDBOX.getByName(id).fetch(request));
    if (response.ok) return response;
    const failure = new Fields(await readJson(response));
    const code = Object.keys(STATUS).find((known) => known === failure.text("error"));
    const hint = optionalText(failure, "hint");
    throw new Refusal(
      (code ?? "internal_error") as keyof typeof STATUS,
      failure.text("message"),
      hint,
    );
  }

  async #obtain(id: string, settings: Settings, reusable: boolean, owner: object): Promise<void> {
    const { cwd, keepAlive, sleepAfterMs } = settings;
    const wish: Acquire = {
      ...{ generation: randomHex(16), cwd, keepAlive, sleepAfterMs, reusable },
      ...{ held: false, expiresAt: null, instanceType: DEFAULT_INSTANCE_TYPE, internet: true },
      owner: parseOwner(new Fields({ ...owner, client: "0.1" })),
    };
    try {
      await this.#persist(id, (sandbox) => sandbox.acquire(id, wish));
      this.#gone.throwIfAborted();
    } catch (error) {
      // The client never learns this id, so nobody else would end its lease.
      if (!reusable) await this.#env.SANDBOX.getByName(id).destroy(wish.generation, null, null);
      throw error;
    }
  }

  /** Repeats a call through cold starts and lack of capacity, while the client is there. */
  async #persist<T>(id: string, call: (sandbox: Stub) => Promise<Outcome<T>>): Promise<T> {
    for (const until = Date.now() + PERSIST_MS; ;) {
      try {
        // A stub that has failed once stays broken.
        return await valueOf(call(this.#env.SANDBOX.getByName(id)));
      } catch (error) {
        const passing = error instanceof Refusal && STATUS[error.body.error] === 503;
        if (!passing || this.#gone.aborted || Date.now() > until) throw error;
      }
      await scheduler.wait(PAUSE_MS);
    }
  }
}
