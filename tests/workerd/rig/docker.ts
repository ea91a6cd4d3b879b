// Runs a real image, with its own entry point, in the tests' engine at DOCKER_HOST. This process
// reaches the runner at the container's address, or from another network through ./doorway.ts.

import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { connect, createServer, type NetConnectOpts } from "node:net";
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

/** With `doorways`, a folder for their sockets, this process need not be in the engine's network. */
export function boot(
  image: string,
  { env, internet, port, from }: Boot,
  doorways?: string,
): Machine {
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

  /** Runs one of this folder's scripts in the container's network. */
  function runBeside(sockets: string, script: string, ...args: string[]) {
    const rig = import.meta.dirname;
    const mounts = [`--volume=${rig}:${rig}:ro`, `--volume=${sockets}:${sockets}`];
    const options = ["--rm", "--interactive", `--network=container:${name}`, "--entrypoint=node"];
    const command = ["run", ...options, ...mounts, image, join(rig, script), ...args];
    return spawn("docker", command, { stdio: ["pipe", "pipe", "inherit"] });
  }

  let doorwayClosed: Promise<unknown> | undefined;
  async function openDoorway(folder: string): Promise<NetConnectOpts> {
    const path = join(folder, "runner");
    const doorway = runBeside(folder, "doorway.ts", path, String(RUNNER_PORT));
    doorwayClosed = once(doorway, "close");
    void closed.then(() => doorway.stdin.end());
    const said = once(doorway.stdout, "data").then(() => true);
    if ((await Promise.race([said, doorwayClosed])) !== true)
      throw new Error("the doorway did not open; its message is above");
    return { path };
  }
  async function ownAddress(): Promise<NetConnectOpts> {
    const format = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
    const host = await docker("inspect", "--format", format, name);
    return { host, port: RUNNER_PORT, noDelay: true };
  }

  async function listen(): Promise<number> {
    const runner = await (doorways ? openDoorway(mkdtempSync(join(doorways, "d"))) : ownAddress());
    if (!internet) {
      const beside = ["--rm", `--network=container:${name}`, "--cap-add=NET_ADMIN"];
      await docker("run", ...beside, "evermore-test/busybox", "ip", "route", "del", "default");
    }
    relay.on("connection", (client) => {
      pipeline(client, connect(runner), client, () => {});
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
    await doorwayClosed;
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
  const sidecar = (sockets: string) => runBeside(sockets, "sidecar.ts", sockets);
  return { listening, exited, signal, kill, snapshot, trust, sidecar };
}
