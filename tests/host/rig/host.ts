// The real host, on loopback, with telemetry off and its data in a temporary folder.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { account, handOver, install } from "./account.ts";
import { freePort, serve } from "./processes.ts";
import { atEnd, folder } from "./scratch.ts";
import { until } from "./waiting.ts";

export type Host = Awaited<ReturnType<typeof startHost>>;

/** The host gives its models' keys to the worker, and they must reach no sandbox. */
export const MODEL_KEY_NAME = "OPENROUTER_API_KEY";

/** `env` is added to the host's environment. */
export async function startHost(env: Record<string, string> = {}) {
  const { node, modules } = install(folder("install"));
  const home = folder("home");
  handOver(home);
  const args = ["onboard", "--yes", "--bind", "loopback", "--no-install-service", "-d", join(home, "data")];
  const program = join(modules, "paperclipai/dist/index.js");
  const options = {
    ...account,
    cwd: home,
    env: {
      PATH: `${dirname(node)}:/usr/local/bin:/usr/bin:/bin`,
      HOME: home,
      TMPDIR: home,
      PORT: String(await freePort()),
      DO_NOT_TRACK: "1",
      PAPERCLIP_TELEMETRY_DISABLED: "1",
      PAPERCLIP_UPDATE_CHECK: "0",
      PAPERCLIP_ANNOUNCEMENTS_ENABLED: "false",
      PAPERCLIP_OPEN_ON_LISTEN: "false",
      PAPERCLIP_DB_BACKUP_ENABLED: "false",
      [MODEL_KEY_NAME]: "not-a-real-key",
      ...env,
    },
  };
  const start = () =>
    serve(node, [program, ...args], options, /startup recovery complete on (127\.0\.0\.1:\d+)/);
  let server = await start();
  atEnd(() => server.stop());
  const url = `http://${server.match[1]}`;

  /** Runs the host's command line. */
  const cli = (...args: string[]) =>
    promisify(execFile)(node, [program, ...args, "--api-base", url], options);

  async function request(method: string, path: string, body?: unknown) {
    const headers = { "content-type": "application/json", origin: url };
    const response = await fetch(`${url}/api${path}`, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    return { ok: response.ok, status: response.status, text };
  }

  /** A request that must succeed. */
  async function api(method: string, path: string, body?: unknown) {
    const { ok, status, text } = await request(method, path, body);
    assert.ok(ok, `${method} ${path} gave ${status}: ${text}`);
    return text ? JSON.parse(text) : undefined;
  }

  const ready = () =>
    until("the host to be ready", async () =>
      (await request("GET", "/health")).text.includes('"status":"ok"'),
    );

  /** Starts it again on the same data and port, with these variables added. */
  async function restart(env: Record<string, string> = {}) {
    await server.stop();
    Object.assign(options.env, env);
    server = await start();
    host.pid = server.pid;
    await ready();
  }

  await ready();
  const experiment = (settings: object) => api("PATCH", "/instance/settings/experimental", settings);
  await experiment({ enableEnvironments: true });
  const company = await api("POST", "/companies", { name: "Example" });
  const output = () => server.output();
  const host = { url, home, pid: server.pid, output, restart, cli, request, api, experiment, company };
  return host;
}
