// The bridge protocol over raw HTTP, for tests.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { setTimeout as pause } from "node:timers/promises";

export const TOKEN = `token-${randomBytes(24).toString("hex")}`;
export const V1 = "/api/evermore-sandbox/v1";
export const PROTOCOL = "3";
export const API = `/api/evermore-sandbox/v${PROTOCOL}`;
export const HOUR = 3_600_000;

export const hex = (bytes = 16) => randomBytes(bytes).toString("hex");
export const newId = () => `lease-${hex(4)}`;
export const pathOf = (lease) => `${API}/leases/${lease.id}/${lease.generation}`;

export function wish(changes = {}) {
  const terms = {
    reusable: false,
    held: false,
    keepAlive: false,
    sleepAfterMs: HOUR,
    saving: "never",
  };
  return { generation: hex(), cwd: "/workspace/evermore", ...terms, ...changes };
}

/** Looks again and again until `look` gives something. */
export async function until(what, look) {
  for (const giveUpAt = Date.now() + 90_000; Date.now() < giveUpAt; await pause(25)) {
    const found = await look();
    if (found) return found;
  }
  assert.fail(`gave up waiting until ${what}`);
}

export function assertRefused(reply, status, error, message = /./) {
  assert.deepEqual([reply.status, reply.body.error], [status, error], JSON.stringify(reply.body));
  assert.match(reply.body.message, message);
}

export function accepted(reply) {
  assert.equal(reply.status, 200, JSON.stringify(reply.body));
  return reply.body;
}

export async function* framesOf(response) {
  if (response.status !== 200) assert.fail(`${response.status} ${await response.text()}`);
  let rest = Buffer.alloc(0);
  for await (const chunk of response.body) {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= 5 && rest.length >= 5 + rest.readUInt32BE(1)) {
      const end = 5 + rest.readUInt32BE(1);
      yield { kind: rest[0], payload: rest.subarray(5, end) };
      rest = rest.subarray(end);
    }
  }
}

/** Reads an output stream to its exit record. */
export async function resultOf(response) {
  const frames = await Array.fromAsync(framesOf(response));
  const text = (kind) =>
    Buffer.concat(frames.filter((it) => it.kind === kind).map((it) => it.payload)).toString();
  return { stdout: text(1), stderr: text(2), ...JSON.parse(text(4)) };
}

export class Client {
  kind;
  url;
  controlUrl;

  constructor(kind) {
    this.kind = kind;
  }

  /** A plain object is sent as JSON, and any other body as it is. */
  async fetch(method, path, body, { token = TOKEN, signal } = {}) {
    const response = await fetch(this.url + path, {
      method,
      headers: token === null ? {} : { authorization: `Bearer ${token}` },
      body: body?.constructor === Object ? JSON.stringify(body) : body,
      duplex: "half",
      redirect: "manual",
      signal,
    });
    assert.equal(
      response.headers.get("evermore-bridge"),
      PROTOCOL,
      `${method} ${path}: ${response.status}`,
    );
    return response;
  }

  async once(...request) {
    const response = await this.fetch(...request);
    return { status: response.status, headers: response.headers, body: await response.json() };
  }

  /** Repeats a 503, as the plugin does. */
  call(...request) {
    return until(`${request[0]} ${request[1]} gets more than a 503`, async () => {
      const reply = await this.once(...request);
      return reply.status !== 503 && reply;
    });
  }

  put(id, body) {
    return this.call("PUT", `${API}/leases/${id}`, body);
  }

  async acquire(changes = {}, id = newId()) {
    return accepted(await this.put(id, wish(changes)));
  }

  post(lease, action, body) {
    return this.call("POST", `${pathOf(lease)}/${action}`, body);
  }

  destroy(lease, query = "") {
    return this.call("DELETE", pathOf(lease) + query);
  }

  async show(lease) {
    return accepted(await this.call("GET", `${API}/leases/${lease.id}`));
  }

  async list(query = "") {
    return accepted(await this.call("GET", `${API}/leases${query}`));
  }

  async health() {
    return accepted(await this.call("GET", `${API}/health`));
  }

  async destroyAll() {
    for (const lease of (await this.list("?limit=1000")).leases)
      accepted(await this.destroy(lease));
  }

  /** Waits for a time on the bridge's clock, which is this machine's. */
  waitUntil(time) {
    return pause(Math.max(0, time - Date.now()) + 1);
  }

  /** The lease once it has ended. */
  ended(lease) {
    return until(`${lease.id} ends`, async () => {
      const shown = await this.show(lease);
      return shown.state === "ended" && shown;
    });
  }

  /** Starts a shell script, and returns the reply whose body is its output stream. */
  start(lease, script, { id = hex(8), ...changes } = {}, options = {}) {
    const start = {
      argv: ["sh", "-c", script],
      cwd: lease.remoteCwd,
      timeoutMs: 120_000,
      ...changes,
    };
    return this.fetch("PUT", `${pathOf(lease)}/commands/${id}`, start, options);
  }

  /** The stdout of a script that must succeed. It waits for a sleeper to wake. */
  async sh(lease, script, changes = {}) {
    const id = hex(8);
    const started = await until(`${lease.id} takes a command`, async () => {
      const response = await this.start(lease, script, { id, ...changes });
      return response.status === 503 ? response.body.cancel() : response;
    });
    const result = await resultOf(started);
    assert.equal(result.exitCode, 0, result.stderr);
    return result.stdout;
  }

  /** Starts a script and leaves it with no client. It can wait on stdin, which `finish` ends. */
  async leave(lease, script) {
    const id = hex(8);
    const response = await this.start(lease, script, { id, stdinOpen: true });
    assert.equal(response.status, 200);
    await response.body.cancel();
    return id;
  }

  async finish(lease, id) {
    const path = `${pathOf(lease)}/commands/${id}`;
    accepted(await this.call("PUT", `${path}/stdin?offset=0&end=true`));
    return resultOf(await this.fetch("GET", `${path}/output?offset=0`));
  }

  tryCommand(lease) {
    return this.call("PUT", `${pathOf(lease)}/commands/${hex(8)}`, {
      argv: ["true"],
      timeoutMs: 1000,
    });
  }

  async control(path, body) {
    const method = /^\/(counts|containers|snapshots|register-calls)/.test(path) ? "GET" : "POST";
    const response = await fetch(this.controlUrl + path, {
      method,
      body: body && JSON.stringify(body),
    });
    if (!response.ok) assert.fail(await response.text());
    return response.json();
  }

  /** Returns once the new Worker answers, so that no connection to the old one is left. */
  async redeploy(variables = {}, worker = "") {
    await this.control(worker ? `/redeploy?worker=${worker}` : "/redeploy", variables);
    await until("the Worker is back", () => fetch(this.url).catch(() => null));
  }
}
