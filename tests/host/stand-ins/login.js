#!/usr/bin/env node
// Stands in for the login commands of `claude`, `codex` and `grok`, inside the sandbox. It prints
// what the host looks for in their output, and contacts nobody.

import { once } from "node:events";
import { statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";

const command = [basename(process.argv[1]), ...process.argv.slice(2)].join(" ");
if (!process.stdin.isTTY || !process.stdout.isTTY) throw new Error(`${command} needs a terminal`);
const readLine = () => once(createInterface({ input: process.stdin, terminal: false }), "line");

if (command === "claude setup-token") {
  const query = new URLSearchParams({
    client_id: "stand-in",
    code: "true",
    code_challenge: "c".repeat(43),
    code_challenge_method: "S256",
    redirect_uri: "https://platform.claude.com/oauth/code/callback",
    response_type: "code",
    scope: "user:inference",
    state: "s".repeat(16),
  });
  console.log(`Use the url below to sign in\n\nhttps://claude.ai/oauth/authorize?${query}\n`);
  console.log("Paste code here if prompted >");
  const [code] = await readLine();
  if (code !== "the-right-code") process.exit(1);
  console.log(`\nYour OAuth token (valid for 1 year):\n\n${["sk-ant-oat01", "x".repeat(24)].join("-")}\n`);
  console.log("Store this token securely. You won't be able to see it again.");
} else if (command === "codex login --device-auth") {
  console.log("Open https://auth.openai.com/codex/device\nand enter this one-time code\nABCD-12345");
  const tokens = { account_id: "stand-in", id_token: "x", access_token: "x", refresh_token: "x" };
  writeFileSync(join(process.env.CODEX_HOME, "auth.json"), JSON.stringify({ tokens }), { mode: 0o600 });
} else if (command === "grok login --device-auth") {
  process.stdin.setRawMode(true);
  console.log(
    `${process.env.GROK_HOME} has mode ${(statSync(process.env.GROK_HOME).mode & 0o777).toString(8)}`,
  );
  // One character, in two writes with a keystroke between them.
  const smile = Buffer.from("🙂");
  process.stdout.write(smile.subarray(0, 2));
  await once(process.stdin, "data");
  process.stdout.write(smile.subarray(2));
  process.exit(3);
} else {
  throw new Error(`unknown command: ${command}`);
}
process.exit(0);
