// Takes the place of dist/worker.js in a test's copy of the package, and runs the real one. It
// records every line between the host and the worker. It also does what an operator's container
// image would: it puts the stand-ins for agents' CLIs in each new sandbox.

import { spawn } from "node:child_process";
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

const { transcript, setUp } = JSON.parse(readFileSync(join(import.meta.dirname, "tap.json"), "utf8"));
const worker = spawn(process.execPath, [join(import.meta.dirname, "real-worker.js")], {
  stdio: ["pipe", "pipe", 2],
});
worker.on("exit", (code) => process.exit(code ?? 1));
worker.stdin.on("error", () => {});

const acquires = new Map();
const heldReplies = new Map();

function pass(from, to, message) {
  appendFileSync(transcript, `${JSON.stringify({ from, worker: process.pid, ...message })}\n`);
  to.write(`${JSON.stringify(message)}\n`);
}

createInterface({ input: process.stdin })
  .on("close", () => worker.stdin.end())
  .on("line", (line) => {
    const message = JSON.parse(line);
    if (message.method === "environmentAcquireLease") acquires.set(message.id, message.params);
    pass("host", worker.stdin, message);
  });

createInterface({ input: worker.stdout }).on("line", (line) => {
  const message = JSON.parse(line);
  const [acquire, held] = [acquires.get(message.id), heldReplies.get(message.id)];
  if (acquire && message.result) {
    const id = `set-up-${message.id}`;
    heldReplies.set(id, message);
    const params = { ...acquire, lease: message.result, command: "sh", stdin: setUp };
    worker.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id, method: "environmentExecute", params })}\n`);
    Object.assign(message.result.metadata, acquire.config.tapMetadata);
  } else if (held && message.result?.exitCode !== 0) {
    const error = { code: -32002, message: `the stand-ins could not be installed: ${line}` };
    pass("worker", process.stdout, { jsonrpc: "2.0", id: held.id, error });
  } else {
    pass("worker", process.stdout, held ?? message);
  }
});
