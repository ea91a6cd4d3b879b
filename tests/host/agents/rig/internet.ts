// All that an agent can reach under offline.ts: the mock models, and the mirror of the package registries.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request as ask, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { atEnd } from "../../rig/scratch.ts";
import { Models } from "./models.ts";
import { ADDRESS, FOLDER_VARIABLE, REGISTRIES } from "./names.ts";

export async function startInternet() {
  const folder = process.env[FOLDER_VARIABLE];
  assert.ok(folder, "real agents run only without a network: use `npm run test:agents`");
  const models = new Models();
  /** The paths that have been asked of the registries. */
  const packages: string[] = [];

  const registry = { isDown: false };

  function serve(request: IncomingMessage, response: ServerResponse) {
    if (!REGISTRIES.includes(request.headers.host!.split(":")[0]))
      return void models.serve(request, response);
    if (registry.isDown) return void response.writeHead(404).end();
    const { method, url: path, headers } = request;
    // No body is passed on, so the mirror would take the next request for that of npm's audit.
    if (method !== "GET") return void response.writeHead(405).end();
    packages.push(path!);
    // npm may hang up before the answer comes.
    ask({ socketPath: join(folder!, "mirror.sock"), method, path, headers }, (answer) =>
      pipeline(answer, response.writeHead(answer.statusCode!, answer.headers)).catch(() => answer.destroy()),
    )
      .on("error", () => response.destroy())
      .end();
  }

  const [key, cert] = ["key", "crt"].map((ending) => readFileSync(join(folder, `internet.${ending}`)));
  const secure = createSecureServer({ key, cert }, serve).listen(443, ADDRESS);
  // What the Worker fetches for a sandbox arrives without TLS.
  const plain = createServer(serve).listen(0, "127.0.0.1");
  for (const server of [secure, plain]) {
    // Codex tries a WebSocket first.
    server.on("upgrade", (_, socket) =>
      socket.end("HTTP/1.1 426 Upgrade Required\r\ncontent-length: 0\r\n\r\n"),
    );
    atEnd(() => server.close().closeAllConnections());
  }
  await Promise.all([once(secure, "listening"), once(plain, "listening")]);
  const plainPort = (plain.address() as AddressInfo).port;
  return {
    models,
    packages,
    registry,
    plainPort,
    tls: { key, cert },
    authority: join(folder, "authority.crt"),
  };
}
