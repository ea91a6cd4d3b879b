// Takes the place of dist/worker.js in a test's copy of the package, and runs the real one. It
// records every line between the host and the worker. It can also do what an operator's container
// image would, and put the stand-ins for agents' CLIs in each new sandbox.

import { spawn } from "node:child_process";
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";

const { transcript, setUp } = JSON.parse(readFileSync(join(import.meta.dirname, "tap.json"), "utf8"));
const worker = spawn(process.execPath, [join(import.meta.dirname, "real-worker.js")], {
  stdio: ["pipe", "pipe", 2],
});
worker.on("exit", (code) => process.exit(code ?? 1));
worker.stdin.on("error", () => {});

const acquires = new Map();
const heldReplies = new Map();

/** Unlike `readline`, this ends a line only at a line feed, and so leaves U+2028 for its reader. */
function eachLine(input, handle) {
  let unfinished = "";
  return input.setEncoding("utf8").on("data", (text) => {
    const lines = text.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) handle(JSON.parse(line), line);
  });
}

function pass(from, to, message, line = JSON.stringify(message)) {
  appendFileSync(transcript, `${JSON.stringify({ from, worker: process.pid, ...message })}\n`);
  to.write(`${line}\n`);
}

eachLine(process.stdin, (message, line) => {
  if (message.method === "environmentAcquireLease") acquires.set(message.id, message.params);
  pass("host", worker.stdin, message, line);
}).on("end", () => worker.stdin.end());

eachLine(worker.stdout, (message, line) => {
  const [acquire, held] = [acquires.get(message.id), heldReplies.get(message.id)];
  if (setUp && acquire && message.result) {
    const id = `set-up-${message.id}`;
    heldReplies.set(id, message);
    const params = { ...acquire, lease: message.result, command: "sh", stdin: setUp };
    worker.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id, method: "environmentExecute", params })}\n`);
    Object.assign(message.result.metadata, acquire.config.tapMetadata);
  } else if (held && message.result?.exitCode !== 0) {
    const error = { code: -32002, message: `the stand-ins could not be installed: ${line}` };
    pass("worker", process.stdout, { jsonrpc: "2.0", id: held.id, error });
  } else if (held) {
    pass("worker", process.stdout, held);
  } else {
    pass("worker", process.stdout, message, line);
  }
});
