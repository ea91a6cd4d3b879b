// The sandbox's end of the route to the host's tools; see route.rs. Messages are lines of JSON.

import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";

/** @type {{ host: string, configs: { ofAdapters?: string, ofRunner?: string }, mostBytes: number }} */
const { host, configs, mostBytes } = JSON.parse(process.argv[1] ?? "");

/**
 * The files of this name in the adapters' folders.
 * @param {string} name
 */
function find(name) {
  const runtime = configs.ofAdapters;
  if (runtime === undefined) return [];
  const files = readdirSync(runtime).map((adapter) => join(runtime, adapter, name));
  return files.filter((file) => existsSync(file));
}

// Where the host lists its MCP servers.
const claudeConfigs = find("mcp-config/mcp-config.json");
const codexConfigs = configs.ofRunner ? [configs.ofRunner] : find("home/config.toml");

/** @type {Map<number, import("node:http").ServerResponse>} */
const waiting = new Map();
let requests = 0;

/** @param {object} message */
function tell(message) {
  process.stdout.write(`${JSON.stringify(message)}\n`);
}

/** @param {string} relay */
function reroute(relay) {
  for (const file of [...claudeConfigs, ...codexConfigs]) {
    const text = readFileSync(file, "utf8")
      .replaceAll(`"${host}/mcp/`, `"${relay}/mcp/`)
      .replaceAll(`"${host}/api/mcp/`, `"${relay}/api/mcp/`)
      // Codex ignores the key that the host writes, and would send no token.
      .replaceAll("\nheaders = { Authorization", "\nhttp_headers = { Authorization");
    writeFileSync(file, text);
  }
}

const server = createServer((request, response) => {
  /** @type {Buffer[]} */
  const chunks = [];
  let bytes = 0;
  request.on("data", (chunk) => (bytes += chunk.length) <= mostBytes && chunks.push(chunk));
  request.on("end", () => {
    if (bytes > mostBytes) return response.writeHead(413).end(`the limit is ${mostBytes} bytes\n`);
    const { method, url: path } = request;
    const headers = Object.fromEntries(
      Object.entries(request.headers).map(([name, it]) => [name, String(it)]),
    );
    waiting.set(++requests, response);
    tell({ id: requests, method, path, headers, body: Buffer.concat(chunks).toString("base64") });
  });
});

server.listen(0, "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  reroute(`http://127.0.0.1:${port}`);
  const lists = claudeConfigs.map((file) => JSON.parse(readFileSync(file, "utf8")).mcpServers);
  tell({ port, servers: lists.flatMap((list) => Object.keys(list)) });
});

createInterface({ input: process.stdin })
  .on("line", (line) => {
    const { id, status, headers, body } = JSON.parse(line);
    waiting.get(id)?.writeHead(status, headers).end(Buffer.from(body, "base64"));
    waiting.delete(id);
  })
  .on("close", () => process.exit());
