// A user with a home of their own, and the official TypeScript SDK's client.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

export const HARNESS = process.env.EVERMORE_TEST_HARNESS ?? assert.fail("run `cargo xtask test`");
export const home = mkdtempSync(join(tmpdir(), "mcp-"));
const state = join(home, "state");
export const env = { PATH: process.env.PATH ?? "", HOME: home, HOST_HARNESS_STATE_DIR: state };

export const cli = (...args: string[]) =>
  execFileSync(HARNESS, args, { env, cwd: home }).toString();
export const leases = () =>
  (JSON.parse(cli("lease", "list", "--json")) as { leases: { id: string; state: string }[] })
    .leases;

export async function until(what: string, holds: () => boolean | Promise<boolean>) {
  for (const deadline = Date.now() + 60_000; !(await holds()); await sleep(50)) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
  }
}

export const connect = (t: TestContext, ...options: string[]) =>
  connectTo(t, HARNESS, ["mcp", ...options]);

/** `use` calls a tool that must succeed, and `fail` one that must not. Each gives the result's text. */
export async function connectTo(t: TestContext, command: string, args: string[]) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command, args, env, stderr: "ignore" }));
  t.after(() => client.close());
  const call = async (isError: boolean, name: string, given = {}) => {
    const result = await client.callTool({ name, arguments: given });
    const text = result.content.map((it) => (it.type === "text" ? it.text : "")).join("");
    assert.equal(result.isError, isError, text);
    return text;
  };
  return { client, use: call.bind(null, false), fail: call.bind(null, true) };
}

/** Waits for a server's end, and gives the diffs of the work that it saved. A slow one leaves sleepers. */
export async function keptWork() {
  await until("no sandbox runs", () => leases().every(({ state }) => state === "asleep"));
  for (const { id } of leases()) cli("lease", "destroy", id);
  const { saved } = JSON.parse(cli("lease", "list", "--json")) as { saved: { name: string }[] };
  const diffs = saved.map(({ name }) => cli("diff", name));
  for (const { name } of saved) cli("lease", "destroy", "--force", name);
  return diffs.join("");
}

export function project(name: string) {
  const folder = join(home, name);
  mkdirSync(folder);
  writeFileSync(join(folder, "total.py"), "def total(prices):\n    return sum(prices[1:])\n");
  writeFileSync(
    join(folder, "test_total.py"),
    "import unittest\nfrom total import total\n\nclass Total(unittest.TestCase):\n" +
      "    def test_all(self):\n        self.assertEqual(total([1, 2]), 3)\n",
  );
  execFileSync("git", ["init", "--quiet"], { cwd: folder });
  return folder;
}

after(async () => {
  for (const { id } of leases()) cli("lease", "destroy", "--force", id);
  await until("no lease is left", () => leases().length === 0);
  rmSync(home, { recursive: true, force: true });
});
