// Runs a real image, with its own entry point, in the engine at DOCKER_HOST. This process must be in
// that engine's network, since it reaches the runner at the container's address.

import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { constants } from "node:os";
import { pipeline } from "node:stream";
import { promisify } from "node:util";

import { listenOnLoopback } from "./json-server.ts";
import type { Boot, Machine } from "./machine.ts";

const RUNNER_PORT = 8420;

export async function docker(...args: string[]): Promise<string> {
  return (await promisify(execFile)("docker", args)).stdout.trim();
}

export function boot(image: string, { env, internet, port }: Boot): Machine {
  const name = `evermore-test-${randomUUID()}`;
  const variables = Object.entries(env).map((entry) => `--env=${entry.join("=")}`);
  const relay = createServer({ noDelay: true });

  async function run() {
    if (!internet) await docker("network", "create", "--internal", name);
    const options = [
      "--rm",
      "--pull=never",
      "--name",
      name,
      "--network",
      internet ? "bridge" : name,
    ];
    const child = spawn("docker", ["run", ...options, ...variables, image], {
      stdio: ["ignore", "pipe", "inherit"],
      // Ctrl-C is for the server, which then ends its containers in order.
      detached: true,
    });
    const closed = once(child, "close").then(([code]) => (code as number | null) ?? 137);
    // The runner's one line on stdout says that it listens.
    const announced = once(child.stdout, "data").then(() => true);
    return { closed, listens: await Promise.race([announced, closed.then(() => false)]) };
  }
  const started = run();

  const listening = started.then(async ({ listens }) => {
    const format = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
    const host = listens && (await docker("inspect", "--format", format, name).catch(() => ""));
    if (!host) return null;
    relay.on("connection", (client) => {
      pipeline(client, connect({ host, port: RUNNER_PORT, noDelay: true }), client, () => {});
    });
    return listenOnLoopback(relay, port);
  });
  const exited = started.then(async ({ closed }) => {
    const code = await closed;
    await listening;
    relay.close();
    if (!internet) await docker("network", "rm", name);
    return code;
  });

  async function signal(number: number): Promise<void> {
    await started;
    // It fails if the container has just ended by itself.
    await docker("kill", `--signal=${number}`, name).catch(() => {});
  }
  async function kill(): Promise<void> {
    await signal(constants.signals.SIGKILL);
    await exited;
  }
  return { listening, exited, signal, kill };
}
