// Runs inside a stand-in container, where Cloudflare's container server would: it runs shell
// commands and writes files. It is given as source text, so it imports only from Node.

import { spawn } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname } from "node:path";
import { json } from "node:stream/consumers";

export type Order = { command: string } | { path: string; base64: string };
/** One line of the reply to a command. Bytes travel as Latin-1. */
export type Report = { stream: "stdout" | "stderr"; bytes: string } | { exitCode: number };

const { AGENT_KEY: key, ...env } = process.env;

const server = createServer({ noDelay: true }, async (request, response) => {
  if (request.headers.authorization !== key) return void response.writeHead(401).end();
  const order = (await json(request)) as Order;
  const report = (line: Report) => response.write(`${JSON.stringify(line)}\n`);
  if ("path" in order) {
    try {
      mkdirSync(dirname(order.path), { recursive: true });
      writeFileSync(order.path, order.base64, "base64");
    } catch {
      response.statusCode = 500;
    }
    return void response.end();
  }
  // The real server also writes each command to a shell's stdin.
  const shell = spawn("bash", { cwd: "/", env });
  shell.stdin.on("error", () => {}).end(`(${order.command}\n) < /dev/null\n`);
  for (const stream of ["stdout", "stderr"] as const)
    shell[stream].on("data", (data: Buffer) => report({ stream, bytes: data.toString("latin1") }));
  shell.on("close", (code) => {
    report({ exitCode: code ?? 137 });
    response.end();
  });
});
server.keepAliveTimeout = 0;
server.listen(0, "127.0.0.1", () => console.log(`:${(server.address() as AddressInfo).port}`));
