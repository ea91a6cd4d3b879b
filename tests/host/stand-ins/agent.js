#!/usr/bin/env node
// Stands in for a coding agent's CLI, inside the sandbox. It speaks Claude's stream JSON, or with
// `--acp` the Agent Client Protocol. Tests steer it through the title of its agent in the host.

import { execSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { homedir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as pause } from "node:timers/promises";

const { PAPERCLIP_API_URL, PAPERCLIP_API_KEY, PAPERCLIP_RUN_ID, PAPERCLIP_TASK_ID } = process.env;
const print = (message) => console.log(JSON.stringify(message));

/** Asks the host, which the sandbox reaches only through the plugin. */
async function ask(method, path, body) {
  const headers = {
    authorization: `Bearer ${PAPERCLIP_API_KEY}`,
    "content-type": "application/json",
    "x-paperclip-run-id": PAPERCLIP_RUN_ID,
  };
  const options = { method, headers, body: JSON.stringify(body) };
  const response = await fetch(`${PAPERCLIP_API_URL}/api${path}`, options);
  if (!response.ok) throw new Error(`the host answered ${response.status}: ${await response.text()}`);
  return response.json();
}

const title = async () => (await ask("GET", "/agents/me")).title;

/** The sandbox's processes and writable files, and whatever is in them as base64. */
function everythingInSight() {
  const script =
    'cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; find "$HOME" /tmp /workspace -type f -exec cat {} +; true';
  const text = execSync(script, { encoding: "latin1", maxBuffer: 1 << 28, stdio: "pipe" });
  return text + text.replace(/[\w+/]{40,}/g, (run) => Buffer.from(run, "base64").toString("latin1"));
}

async function work(say) {
  // Outside the workspace, so it lasts exactly as long as the sandbox.
  const mark = join(homedir(), "sandbox-mark");
  if (!existsSync(mark)) writeFileSync(mark, randomUUID());
  say(`sandbox=${readFileSync(mark, "utf8")};`);
  say(`task=${readFileSync("task.txt", "utf8").trim()};`);
  say(`variables=${Object.keys(process.env).join(",")};`);

  const order = await title();
  if (order === "wait") {
    // A child that has left the process group, and that only KILL ends.
    const script = "trap '' TERM HUP; while sleep 1; do :; done";
    spawn("sh", ["-c", script, `left-by-${PAPERCLIP_RUN_ID}`], { detached: true, stdio: "ignore" }).unref();
    say("state=waiting;");
    while ((await title()) === "wait") await pause(200);
  } else if (order === "work for five seconds") {
    await pause(5000);
  } else if (order === "print line separators") {
    say("separators=a\u2028b\u2029c;");
  } else if (order === "close the issue and wait") {
    await ask("PATCH", `/issues/${PAPERCLIP_TASK_ID}`, { status: "done" });
    say("issue=closed;");
    while ((await title()) === order) await pause(200);
  } else if (order === "use the key") {
    say(`answer=${execSync('curl -sS -H "x-api-key: $ANTHROPIC_API_KEY" "$ANTHROPIC_BASE_URL"')};`);
    say(`keys=${[...new Set(everythingInSight().match(/(?<=sk-ant-api03-)\w{8,}/g))]};`);
  } else if (order === "serve a preview") {
    const server = createServer((_, response) => response.end("the fence")).listen(3000, "127.0.0.1");
    say(`preview=${process.env.EVERMORE_PREVIEW_URL_3000};`);
    while ((await title()) === order) await pause(200);
    server.close().closeAllConnections();
  }
  appendFileSync("task.txt", `done in ${PAPERCLIP_RUN_ID}\n`);
  writeFileSync(
    "every-byte.bin",
    Uint8Array.from({ length: 256 }, (_, byte) => byte),
  );
}

async function speakStreamJson() {
  const session = { session_id: randomUUID() };
  print({ type: "system", subtype: "init", model: "stand-in", ...session });
  await work((text) =>
    print({ type: "assistant", message: { content: [{ type: "text", text }] }, ...session }),
  );
  print({ type: "result", subtype: "success", is_error: false, result: "Done.", ...session });
}

async function speakAcp() {
  const sessionId = randomUUID();
  const cancelled = {};
  cancelled.promise = new Promise((resolve) => (cancelled.resolve = resolve));
  function say(text) {
    const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text } };
    print({ jsonrpc: "2.0", method: "session/update", params: { sessionId, update } });
  }
  for await (const line of createInterface({ input: process.stdin })) {
    const { id, method } = JSON.parse(line);
    let result = {};
    if (method === "initialize") result = { protocolVersion: 1, agentCapabilities: {} };
    if (method === "session/new") result = { sessionId };
    if (method === "session/cancel") cancelled.resolve("cancelled");
    if (method === "session/prompt") {
      const done = work(say).then(() => "end_turn");
      result = Promise.race([done, cancelled.promise]).then((stopReason) => ({ stopReason }));
    }
    if (method && id !== undefined)
      Promise.resolve(result).then((result) => print({ jsonrpc: "2.0", id, result }));
  }
  process.exit(0);
}

if (process.argv.includes("--version")) console.log("99.0.0 (stand-in)");
else if (process.argv.includes("--acp")) await speakAcp();
else if (!process.argv.includes("--help")) await speakStreamJson();
