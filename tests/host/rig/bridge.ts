// A bridge on loopback, with a token and a home of its own.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { HARNESS } from "./package.ts";
import { serve } from "./processes.ts";
import { atEnd, folder } from "./scratch.ts";

export type Bridge = Awaited<ReturnType<typeof start>>;

/** The host needs Node in the sandbox, which under bubblewrap sees only the system's programs. */
export const SYSTEM_HAS_NODE = ["/usr/local/bin/node", "/usr/bin/node"].some(
  (node) => existsSync(node) && realpathSync(node).startsWith("/usr/"),
);

async function start(program: string, args: string[], env = {}, ready = /listening on (\S+)\n/) {
  const token = randomBytes(32).toString("hex");
  const home = folder("bridge");
  const options = { env: { PATH: process.env.PATH, HOME: home, BRIDGE_AUTH_TOKEN: token, ...env } };
  const server = await serve(program, args, options, ready);
  atEnd(server.stop);
  const url = server.match[1];
  const config = { bridgeBaseUrl: url, bridgeAuthToken: token };
  const configFile = join(home, "config.json");
  writeFileSync(configFile, JSON.stringify({ bridgeBaseUrl: url, previewHostname: "previews.localhost" }));

  /** Runs `host-harness` against this bridge. */
  async function harness(...args: string[]) {
    return (await promisify(execFile)(HARNESS, ["--config", configFile, ...args], options)).stdout;
  }
  return { url, token, config, harness, pid: server.pid, output: server.output };
}

/** `host-harness bridge`. Its sandboxes would outlive it, so they are destroyed first. */
export async function startLocalBridge({ isolated = SYSTEM_HAS_NODE, env = {}, more = [] as string[] } = {}) {
  const stateDir = folder("state");
  const flags = [
    "--listen",
    "127.0.0.1:0",
    "--state-dir",
    stateDir,
    "--isolation",
    isolated ? "auto" : "none",
    ...more,
  ];
  const bridge = await start(HARNESS, ["bridge", ...flags], env);
  async function liveLeases(): Promise<string[]> {
    const { leases } = JSON.parse(await bridge.harness("lease", "list", "--json"));
    return leases.map((lease: { id: string }) => lease.id);
  }
  atEnd(async () => {
    for (const id of await liveLeases()) await bridge.harness("lease", "destroy", "--force", id);
  });
  return { ...bridge, stateDir, liveLeases };
}

/** The bridge's template on workerd, with the static runner of the package at `root`. */
export function startTemplate(root: string) {
  return startOnWorkerd(["--runner", join(root, "bridge-template/runner/evermore-runner")]);
}

/** The same with real containers, from the image that the package's Dockerfile builds. */
export async function startTemplateOnDocker(root: string) {
  const { image, env } = await buildImage(join(root, "bridge-template"));
  return startOnWorkerd(["--image", image, "--from-another-network"], env);
}

/** Builds a folder's Dockerfile in the tests' engine. `env` leads to that engine. */
export async function buildImage(context: string) {
  const engine = process.env.EVERMORE_TEST_DOCKER;
  assert.ok(engine, "set EVERMORE_TEST_DOCKER to the address of a Docker engine");
  // There tests/docker/engine keeps the settings that lead to buildx.
  const settings = join(dirname(engine.replace("unix://", "")), "client");
  const env = { DOCKER_HOST: engine, DOCKER_CONFIG: existsSync(settings) ? settings : folder("docker") };
  const docker = (...args: string[]) =>
    promisify(execFile)("docker", args, { env: { PATH: process.env.PATH, ...env } });
  const image = `evermore-test/built:${randomBytes(4).toString("hex")}`;
  await docker("buildx", "build", "--load", "--tag", image, context);
  atEnd(() => docker("image", "rm", "--force", image));
  return { image, env };
}

async function startOnWorkerd(containers: string[], env = {}) {
  const args = [join(import.meta.dirname, "../../workerd/serve.ts"), ...containers];
  const bridge = await start(process.execPath, args, env, /listening on (\S+)\ncontrol on \S+\n/);
  const controlUrl = /control on (\S+)/.exec(bridge.output())![1];
  /** Plays one of the faults that serve.ts lists. */
  const control = (path: string) => fetch(controlUrl + path, { method: "POST" });
  return { ...bridge, control };
}

/** The stand-in for the bridge of the 0.1 plugin. */
export function startOldBridge() {
  return start(process.execPath, [
    join(import.meta.dirname, "../../older-bridges/serve.ts"),
    "--kind",
    "0.1",
  ]);
}
