// Servers that the tests start, and what /proc says of them.

import { spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { until } from "./waiting.ts";

export type Server = Awaited<ReturnType<typeof serve>>;

/** Starts a program, and waits for its output to match `ready`. */
export async function serve(program: string, args: string[], options: SpawnOptions, ready: RegExp) {
  // In a group of its own, so that after Ctrl-C the servers are still stopped in order.
  const child = spawn(program, args, { ...options, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  await once(child, "spawn");
  const exited = once(child, "exit");
  // For a test file that crashes before its clean-up.
  process.once("exit", () => child.kill("SIGTERM"));
  let output = "";
  for (const stream of [child.stdout!, child.stderr!])
    stream.setEncoding("utf8").on("data", (text) => (output += text));

  /** TERM, then KILL for whatever it had started and left behind. */
  async function stop() {
    if (child.exitCode !== null || child.signalCode !== null) return;
    const family = [describe(child.pid!), ...descendants(child.pid!)];
    child.kill("SIGTERM");
    const force = setTimeout(() => child.kill("SIGKILL"), 20_000);
    await exited;
    clearTimeout(force);
    for (const member of family) if (member && isAlive(member)) kill(member);
    child.stdout!.destroy();
    child.stderr!.destroy();
  }

  try {
    const match = await until(`${program} to start`, () => {
      if (child.exitCode !== null || child.signalCode !== null) throw new Error(`${program} ended`);
      return ready.exec(output);
    });
    return { pid: child.pid!, match, output: () => output, stop };
  } catch (error) {
    await stop();
    throw new Error(`${program} ${args.join(" ")} did not start:\n${output}`, { cause: error });
  }
}

export interface Process {
  pid: number;
  parent: number;
  /** Tells it from a later process with the same id. */
  startTime: string;
  argv: string[];
}

/** Nothing for a process that has ended, reaped or not. */
export function describe(pid: number): Process | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    const argv = readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0").slice(0, -1);
    return fields[0] === "Z" ? undefined : { pid, parent: Number(fields[1]), startTime: fields[19], argv };
  } catch {
    return undefined;
  }
}

export function allProcesses(): Process[] {
  return readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) && describe(Number(name))) || []);
}

export function descendants(pid: number, all = allProcesses()): Process[] {
  return all
    .filter(({ parent }) => parent === pid)
    .flatMap((child) => [child, ...descendants(child.pid, all)]);
}

export function isAlive({ pid, startTime }: Process) {
  return describe(pid)?.startTime === startTime;
}

export function kill({ pid }: Process) {
  try {
    process.kill(pid, "SIGKILL");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
