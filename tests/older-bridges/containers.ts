// Stands in for the Sandbox SDK and its containers, with the faults that both older bridges inherit.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { transformSync } from "esbuild";

import { boot } from "../workerd/rig/bubblewrap.ts";
import type { Machine } from "../workerd/rig/machine.ts";
import type { Order, Report } from "./agent.ts";

export type Stream = "stdout" | "stderr";
export interface Result {
  exitCode: number;
  stdout: string;
  stderr: string;
}
export interface ExecOptions {
  /** Commands in one session run one after another. */
  session?: string;
  onOutput?: (stream: Stream, data: string) => void;
}

/** Output after this much is lost without a sign. It is half of `seq 1 20000`. */
const OUTPUT_LIMIT = 54_000;
const AGENT = transformSync(readFileSync(join(import.meta.dirname, "agent.ts"), "utf8"), {
  loader: "ts",
}).code;
/** The first process is Node, which like the real container server reaps no orphans. */
const IMAGE = {
  runner: "/bin/bash",
  runnerArgs: ["-c", 'exec node --input-type=module -e "$0"', AGENT],
};

class Container {
  readonly machine: Machine;
  readonly #key = randomUUID();
  readonly #sessions = new Map<string, Promise<unknown>>();

  constructor(folder: string) {
    this.machine = boot(IMAGE, folder, { env: { AGENT_KEY: this.#key }, internet: true, port: 0 });
  }

  get sessions(): string[] {
    return [...this.#sessions.keys()];
  }

  async writeFile(path: string, base64: string): Promise<void> {
    (await this.#ask({ path, base64 })).resume();
  }

  exec(command: string, { session, onOutput }: ExecOptions = {}): Promise<Result> {
    const run = () => this.#run(command, onOutput);
    if (session === undefined) return run();
    const result = (this.#sessions.get(session) ?? Promise.resolve()).then(run);
    this.#sessions.set(
      session,
      result.catch(() => {}),
    );
    return result;
  }

  deleteSession(session: string): void {
    this.#sessions.delete(session);
  }

  /** Output goes through a shell's `read` loop: whole lines of text, without NULs. */
  async #run(command: string, onOutput: ExecOptions["onOutput"]): Promise<Result> {
    const [text, partial] = [
      { stdout: "", stderr: "" },
      { stdout: "", stderr: "" },
    ];
    let seen = 0;
    const pass = (stream: Stream, line: string) => {
      const data = `${Buffer.from(line.replaceAll("\0", ""), "latin1").toString()}\n`;
      seen += data.length;
      if (seen > OUTPUT_LIMIT) return;
      text[stream] += data;
      onOutput?.(stream, data);
    };
    for await (const line of createInterface(await this.#ask({ command }))) {
      const report = JSON.parse(line) as Report;
      if ("exitCode" in report) {
        for (const stream of ["stdout", "stderr"] as const)
          if (partial[stream]) pass(stream, partial[stream]);
        return { ...text, ...report };
      }
      const lines = (partial[report.stream] + report.bytes).split("\n");
      partial[report.stream] = lines.pop() ?? "";
      for (const whole of lines) pass(report.stream, whole);
    }
    throw new Error("the container has stopped");
  }

  async #ask(order: Order): Promise<IncomingMessage> {
    const port = await this.machine.listening;
    if (port === null) throw new Error("the container did not start");
    const headers = { authorization: this.#key };
    const sent = request({ host: "127.0.0.1", port, method: "POST", headers });
    sent.on("error", () => {}).end(JSON.stringify(order));
    const [response] = (await once(sent, "response")) as [IncomingMessage];
    if (response.statusCode !== 200) throw new Error("the container refused");
    return response;
  }
}

export class Containers {
  starts = 0;
  /** How many of the next destroys throw, and destroy nothing. */
  failingDestroys = 0;
  /** While this is set, a streamed command hangs before it starts. */
  streamsHang = false;
  readonly running = new Map<string, Container>();
  /** How many idle minutes each sandbox stays awake for, by the last request that said. */
  readonly awakeMinutes = new Map<string, number>();
  readonly limit: number;
  readonly #folder: string;

  constructor(folder: string, limit: number) {
    this.#folder = folder;
    this.limit = limit;
  }

  /** Any use of a name starts a container for it, though it was destroyed before. */
  wake(name: string): Container {
    let container = this.running.get(name);
    if (container) return container;
    if (this.running.size >= this.limit)
      throw new Error("Maximum number of running container instances exceeded. Try again later.");
    container = new Container(this.#folder);
    this.running.set(name, container);
    this.starts++;
    return container;
  }

  async destroy(name: string): Promise<void> {
    if (this.failingDestroys > 0) {
      this.failingDestroys--;
      throw new Error("the container could not be destroyed");
    }
    await this.#stop(name);
  }

  /** Puts to sleep those that would not last through so many idle minutes. */
  async idle(minutes: number): Promise<void> {
    for (const [name, awake] of this.awakeMinutes) if (awake <= minutes) await this.#stop(name);
  }

  /** What sleep does to each. */
  async stopAll(): Promise<void> {
    await Promise.all([...this.running.keys()].map((name) => this.#stop(name)));
  }

  async #stop(name: string): Promise<void> {
    const container = this.running.get(name);
    this.running.delete(name);
    await container?.machine.kill();
  }
}
