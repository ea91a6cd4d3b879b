// Runs the real runner under bubblewrap, as the template's image would run it.

import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, mkdtempSync, renameSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { constants } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { pipeline, type Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";

import { listenOnLoopback } from "./json-server.ts";
import { AUTHORITY_FILE, type Boot, type Machine, SIDECAR_ADDRESS } from "./machine.ts";

export interface Image {
  runner: string;
  runnerArgs: string[];
}

const SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];
const ETC =
  "alternatives bash.bashrc ld.so.cache localtime nsswitch.conf os-release profile ssl/certs terminfo";
const HOME = "/home/sandbox";
const RUNNER = "/usr/local/bin/evermore-runner";
const SOCKET = "runner.sock";
const FOLDERS = ["/workspace", "/tmp", "/var/tmp", "/run", HOME, dirname(AUTHORITY_FILE)];
/** Makes a closed network outside bubblewrap, where the sidecar can join it and bind low ports. */
const CLOSED = [
  "unshare",
  "--map-root-user",
  "--net",
  "sh",
  "-c",
  'ip link set lo up && exec "$@"',
  "sh",
];

export function boot(image: Image, folder: string, { env, internet, port, from }: Boot): Machine {
  const disk = mkdtempSync(join(folder, "c"));
  const files = join(disk, "files");
  if (from) execFileSync("cp", ["-a", join(folder, from), files]);
  // A sandbox with a network of its own can be reached only through a file.
  const socket = internet ? undefined : listeningSocket(join(disk, SOCKET));
  const listen = ["--listen", socket ? "stdin" : `127.0.0.1:${port}`];
  const child = spawn(
    "env",
    [
      ...(internet ? [] : CLOSED),
      ...["bwrap", "--unshare-all", "--share-net", "--cap-drop", "ALL"],
      // Not root, as whom tar would try to give files to users that this namespace lacks.
      ...["--unshare-user", "--uid", "1000", "--gid", "1000"],
      ...["--as-pid-1", "--die-with-parent", "--new-session", "--info-fd", "3"],
      ...mounts(image, disk, internet),
      ...["--chdir", "/workspace", RUNNER, ...image.runnerArgs, ...listen],
    ],
    {
      env: {
        PATH: `/usr/local/bin:/usr/bin:/bin:${process.env.PATH}`,
        HOME,
        LANG: "C.UTF-8",
        ...env,
      },
      stdio: [socket?.fd ?? "ignore", "pipe", "inherit", "pipe"],
      // Ctrl-C is for the server, which then ends its containers in order.
      detached: true,
    },
  );
  socket?.close();
  child.on("error", (error) => console.error(`can't run bubblewrap: ${error.message}`));
  const info = text(child.stdio[3] as Readable);
  const closed = new Promise<number>((resolve) =>
    child.on("close", (code) => resolve(code ?? 137)),
  );

  const relay = createServer({ noDelay: true }, (client) => {
    pipeline(client, connect(join(disk, SOCKET)), client, () => {});
  });
  const announced = once(createInterface(child.stdout as Readable), "line").then(([line]) =>
    Number(/:(\d+)$/.exec(String(line))?.[1]),
  );
  // The sidecar can't join the closed network until that is made, which it is once bubblewrap speaks.
  const listening = socket
    ? info.then(() => listenOnLoopback(relay, port))
    : Promise.race([announced, closed.then(() => null)]);
  const exited = closed.then(async (code) => {
    await listening;
    relay.close();
    await removeFolder(disk);
    return code;
  });

  async function signal(number: number): Promise<void> {
    const pid = Number(/"child-pid": *(\d+)/.exec(await info)?.[1]);
    try {
      if (pid > 1 && child.exitCode === null && child.signalCode === null)
        process.kill(pid, number);
    } catch {
      // It has just ended by itself.
    }
  }
  async function kill(): Promise<void> {
    // The namespace's first process takes all others with it, and bubblewrap waits for that.
    await signal(constants.signals.SIGKILL);
    await exited;
  }
  async function snapshot(id: string): Promise<number> {
    await promisify(execFile)("cp", ["-a", files, join(folder, id)]);
    return parseInt((await promisify(execFile)("du", ["-sb", join(folder, id)])).stdout);
  }
  async function trust(file: string): Promise<void> {
    copyFileSync(file, join(disk, "authority"));
    renameSync(join(disk, "authority"), join(files, AUTHORITY_FILE));
  }
  function sidecar(sockets: string) {
    const enter = [`--target=${child.pid}`, "--user", "--net", "--preserve-credentials"];
    const script = [process.execPath, join(import.meta.dirname, "sidecar.ts"), sockets];
    return spawn("nsenter", [...enter, ...script], { stdio: ["pipe", "pipe", "inherit"] });
  }
  return { listening, exited, signal, kill, snapshot, trust, sidecar };
}

/** A socket for a child to accept from, which stays at `path` when ours is closed. */
function listeningSocket(path: string): { fd: number; close(): void } {
  const server = createServer().listen(`${path}~`);
  renameSync(`${path}~`, path);
  // Node has no public way to hand a listening socket to another program.
  const { fd } = (server as unknown as { _handle: { fd: number } })._handle;
  return { fd, close: () => server.close() };
}

function mounts(image: Image, disk: string, internet: boolean): string[] {
  for (const path of FOLDERS) mkdirSync(join(disk, "files", path), { recursive: true });
  writeFileSync(join(disk, "resolv.conf"), `nameserver ${SIDECAR_ADDRESS}\n`);
  writeFileSync(join(disk, "hosts"), "127.0.0.1 localhost\n::1 localhost\n");
  writeFileSync(join(disk, "passwd"), `sandbox:x:1000:1000::${HOME}:/bin/bash\n`);
  writeFileSync(join(disk, "group"), "sandbox:x:1000:\n");
  const readOnly = [...SYSTEM, ...ETC.split(" ").map((name) => `/etc/${name}`)];
  return [
    ...["--bind", join(disk, "files"), "/"],
    ...readOnly.flatMap((path) => ["--ro-bind-try", path, path]),
    ...["passwd", "group"].flatMap((name) => ["--ro-bind", join(disk, name), `/etc/${name}`]),
    ...["resolv.conf", "hosts"].flatMap((name) => [
      "--ro-bind-try",
      join(internet ? "/etc" : disk, name),
      `/etc/${name}`,
    ]),
    ...["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/usr/local/bin"],
    ...["--ro-bind", image.runner, RUNNER],
    // Some builds of Node look for their libraries beside them.
    ...["--ro-bind", process.execPath, "/opt/node/bin/node"],
    ...["--ro-bind-try", join(process.execPath, "../../lib"), "/opt/node/lib"],
    ...["--symlink", "/opt/node/bin/node", "/usr/local/bin/node"],
  ];
}

/** A command may have left folders that even their owner can't enter. */
export async function removeFolder(path: string): Promise<void> {
  const remove = () => rm(path, { recursive: true, force: true });
  await remove().catch(async () => {
    await new Promise((resolve) => execFile("chmod", ["-R", "u+rwX", path], resolve));
    await remove();
  });
}
