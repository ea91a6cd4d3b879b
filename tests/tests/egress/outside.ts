// The world outside a sandbox, on loopback: a git server and an npm registry that want the token,
// and the machine's own proxy, which leads every name back here. It prints its ports, and ends
// with its input. Each request, and each datagram, adds a line to `heard`.

import { execFileSync, spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import type { AddressInfo } from "node:net";
import type { Duplex } from "node:stream";

const token = process.env["TOKEN"] ?? "";
const run = (script: string) => execFileSync("sh", ["-ec", script], { stdio: "pipe" });

mkdirSync("package");
writeFileSync("package/package.json", JSON.stringify({ name: "private-thing", version: "1.0.0" }));
writeFileSync("package/index.js", "module.exports = 'installed';");
const newKey = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
run(`
  : > heard
  tar czf package.tgz package
  git init -q --bare repo.git
  git -C repo.git config http.receivepack true
  ${newKey} -subj /CN=outside -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign
  ${newKey} -subj /CN=host -keyout host.key -out host.crt -CA ca.crt -CAkey ca.key \\
    -addext basicConstraints=CA:FALSE \\
    -addext subjectAltName=DNS:git.example,DNS:api.example,DNS:open.example,DNS:localhost`);

function git(request: http.IncomingMessage, response: http.ServerResponse, url: URL): void {
  const backend = spawn("git", ["http-backend"], {
    env: {
      PATH: process.env["PATH"],
      GIT_PROJECT_ROOT: process.cwd(),
      GIT_HTTP_EXPORT_ALL: "1",
      PATH_INFO: url.pathname,
      QUERY_STRING: url.search.slice(1),
      REQUEST_METHOD: request.method,
      CONTENT_TYPE: request.headers["content-type"],
    },
  });
  request.pipe(backend.stdin);
  void backend.stdout.toArray().then((chunks: Buffer[]) => {
    const output = Buffer.concat(chunks);
    const end = output.indexOf("\r\n\r\n");
    const type = /content-type: (.*)/i.exec(output.toString("latin1", 0, end))?.[1];
    response.writeHead(200, { "content-type": type }).end(output.subarray(end + 4));
  });
}

function answer(request: http.IncomingMessage, response: http.ServerResponse): void {
  const url = new URL(request.url ?? "/", `https://${request.headers.host}`);
  const given = request.headers.authorization ?? "";
  const isKnown = [`Bearer ${token}`, `Basic ${btoa(`me:${token}`)}`].includes(given);
  appendFileSync("heard", `${url.host} ${url.pathname}\n`);
  if (url.pathname === "/who") {
    response.end(isKnown ? "known\n" : "stranger\n");
  } else if (url.pathname === "/endless") {
    response.write("begun\n");
  } else if (!isKnown) {
    response.writeHead(401, { "www-authenticate": 'Basic realm="outside"' }).end();
  } else if (url.pathname.startsWith("/repo.git/")) {
    git(request, response, url);
  } else if (url.pathname === "/package.tgz") {
    response.end(readFileSync("package.tgz"));
  } else {
    const [name, version] = ["private-thing", "1.0.0"];
    const only = { name, version, dist: { tarball: `${url.origin}/package.tgz` } };
    response.end(
      JSON.stringify({ name, "dist-tags": { latest: version }, versions: { [version]: only } }),
    );
  }
}

const identity = { key: readFileSync("host.key"), cert: readFileSync("host.crt") };
const secure = https.createServer(identity, answer);
const plain = http.createServer(answer).on("connect", (_, socket: Duplex) => {
  socket.write("HTTP/1.1 200 OK\r\n\r\n");
  secure.emit("connection", socket);
});
const udp = createSocket("udp4").on("message", () => appendFileSync("heard", "datagram\n"));
const local = "127.0.0.1";
const servers = [plain.listen(0, local), secure.listen(0, local), udp.bind(0, local)];
await Promise.all(servers.map((server) => once(server, "listening")));
console.log(servers.map((server) => (server.address() as AddressInfo).port).join(" "));
process.stdin.resume().on("end", () => process.exit());
