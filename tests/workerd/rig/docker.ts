// Runs a real image, with its own entry point, in the tests' engine at DOCKER_HOST. This process
// must be in that engine's network, since it reaches the runner at the container's address.

import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { constants } from "node:os";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream";
import { promisify } from "node:util";

import { listenOnLoopback } from "./json-server.ts";
import { AUTHORITY_FILE, type Boot, type Machine, SIDECAR_ADDRESS } from "./machine.ts";

const RUNNER_PORT = 8420;
const imageOf = (snapshot: string) => `evermore-test/snapshot:${snapshot}`;

export async function docker(...args: string[]): Promise<string> {
  return (await promisify(execFile)("docker", args)).stdout.trim();
}

export async function removeSnapshots(ids: string[]): Promise<void> {
  // An image goes only after those that were made from it.
  if (ids.length > 0) await docker("rmi", ...ids.toReversed().map(imageOf));
}

export function boot(image: string, { env, internet, port, from }: Boot): Machine {
  const name = `evermore-test-${randomUUID()}`;
  const variables = Object.entries(env).map((entry) => `--env=${entry.join("=")}`);
  const resolver = internet ? [] : [`--dns=${SIDECAR_ADDRESS}`];
  const relay = createServer({ noDelay: true });

  const child = spawn(
    "docker",
    [
      "run",
      "--rm",
      "--pull=never",
      "--name",
      name,
      ...resolver,
      ...variables,
      from ? imageOf(from) : image,
    ],
    {
      stdio: ["ignore", "pipe", "inherit"],
      // Ctrl-C is for the server, which then ends its containers in order.
      detached: true,
    },
  );
  const closed = once(child, "close").then(([code]) => (code as number | null) ?? 137);
  // The runner's one line on stdout says that it listens.
  const started = Promise.race([once(child.stdout, "data"), closed]);

  async function listen(): Promise<number> {
    const format = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
    const host = await docker("inspect", "--format", format, name);
    if (!internet) {
      const beside = ["--rm", `--network=container:${name}`, "--cap-add=NET_ADMIN"];
      await docker("run", ...beside, "evermore-test/busybox", "ip", "route", "del", "default");
    }
    relay.on("connection", (client) => {
      pipeline(client, connect({ host, port: RUNNER_PORT, noDelay: true }), client, () => {});
    });
    return listenOnLoopback(relay, port);
  }
  const listening = started.then(listen).catch((error: unknown) => {
    console.error(`can't reach the container: ${String(error)}`);
    return null;
  });
  const exited = closed.then(async (code) => {
    await listening;
    relay.close();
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
  async function snapshot(id: string): Promise<number> {
    // A snapshot has files alone, but Docker's would keep the variables too.
    const unset = Object.keys(env).map((variable) => `--change=ENV ${variable}=`);
    await docker("commit", ...unset, name, imageOf(id));
    return Number(await docker("inspect", "--format={{.Size}}", imageOf(id)));
  }
  async function trust(file: string): Promise<void> {
    const script = 'mkdir -p "$1" && echo "$3" > "$2~" && mv "$2~" "$2"';
    const args = [dirname(AUTHORITY_FILE), AUTHORITY_FILE, readFileSync(file, "utf8")];
    await docker("exec", name, "sh", "-c", script, "sh", ...args);
  }
  function sidecar(sockets: string) {
    const rig = import.meta.dirname;
    const mounts = [`--volume=${rig}:${rig}:ro`, `--volume=${sockets}:${sockets}`];
    const options = ["--rm", "--interactive", `--network=container:${name}`, "--entrypoint=node"];
    const args = ["run", ...options, ...mounts, image, join(rig, "sidecar.ts"), sockets];
    return spawn("docker", args, { stdio: ["pipe", "pipe", "inherit"] });
  }
  return { listening, exited, signal, kill, snapshot, trust, sidecar };
}
