// Lines that no SDK would send.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";

import { env, HARNESS } from "./rig.ts";

const request = (id: unknown, method: string, params?: unknown) =>
  JSON.stringify({ method, params, jsonrpc: "2.0", id });
const call = (id: unknown, name: string, given: object) =>
  request(id, "tools/call", { name, arguments: given });

const [PARSE_ERROR, INVALID_REQUEST] = [-32700, -32600];

test("every request gets a reply, with its id if it has one, and the server goes on", async (t) => {
  const server = spawn(HARNESS, ["mcp"], { env, stdio: ["pipe", "pipe", "ignore"] });
  t.after(async () => {
    server.stdin.end();
    await once(server, "exit");
  });
  const replies = createInterface({ input: server.stdout })[Symbol.asyncIterator]();
  const reply = async () =>
    JSON.parse((await replies.next()).value as string) as {
      id?: unknown;
      error?: { code: number; message: string };
    };
  const clientInfo = { name: "test", version: "1" };
  const opening = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo };
  server.stdin.write(`${request(0, "initialize", opening)}\r\n`);
  assert.equal((await reply()).id, 0);

  const content = '"id":9,}\\'.repeat(4_000_000);
  const refused: [string | Buffer, unknown, number, RegExp][] = [
    ["hello", undefined, PARSE_ERROR, /not valid JSON/],
    [Buffer.from([0xff, 0xfe]), undefined, PARSE_ERROR, /not valid JSON/],
    ['{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a', 1, PARSE_ERROR, /not valid JSON/],
    [call("two", "run", { command: "\ud800" }), "two", PARSE_ERROR, /not valid JSON/],
    ['{"id":3,"method":"ping"}', 3, INVALID_REQUEST, /"jsonrpc"/],
    [request(4.5, "ping"), 4.5, INVALID_REQUEST, /a string or an integer/],
    [`[${request(5, "ping")}]`, undefined, INVALID_REQUEST, /one object/],
    [call(6, "write_file", { path: "a", content }), 6, INVALID_REQUEST, /the limit is 8 MiB/],
    [call(7, "pull", { paths: Array(3e6).fill(0) }), 7, INVALID_REQUEST, /over 10000 values/],
  ];
  for (const [line, id, code, why] of refused) {
    // Neither a blank line nor a notification gets a reply, however odd it is.
    server.stdin.write('\n{"jsonrpc":"2.0","method":"odd","params":1}\n');
    server.stdin.write(line);
    server.stdin.write(`\n${request("next", "ping")}\n`);
    const answer = await reply();
    assert.deepEqual([answer.id, answer.error?.code], [id, code]);
    assert.match(answer.error?.message ?? "", why);
    assert.deepEqual(await reply(), { jsonrpc: "2.0", id: "next", result: {} });
  }
});
