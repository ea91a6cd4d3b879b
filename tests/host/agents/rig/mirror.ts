// Serves this machine's npm registry on a Unix socket, to read only. It keeps the tarballs, since
// each bridge installs the same ones.

import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createReadStream, existsSync } from "node:fs";
import { mkdir, rename, writeFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { HOSTS } from "./names.ts";

const TARBALLS = join(import.meta.dirname, "../../node_modules/.cache/agent-tarballs");

export async function startMirror(socket: string) {
  const configured = execFileSync("npm", ["config", "get", "registry"], { encoding: "utf8", stdio: "pipe" });
  const registry = configured.trim().replace(/\/$/, "");
  await mkdir(TARBALLS, { recursive: true });

  async function serve({ url, headers }: IncomingMessage, response: ServerResponse) {
    const file = url!.endsWith(".tgz") && join(TARBALLS, encodeURIComponent(url!));
    if (!file || !existsSync(file)) {
      const answer = await fetch(registry + url, { headers: { accept: headers.accept ?? "*/*" } });
      if (!file || !answer.ok) {
        const text = (await answer.text()).replaceAll(registry, `https://${HOSTS.npm}`);
        return response.writeHead(answer.status, { "content-type": "application/json" }).end(text);
      }
      const draft = `${file}.${randomUUID()}`;
      await writeFile(draft, answer.body!);
      await rename(draft, file);
    }
    await pipeline(createReadStream(file), response);
  }

  const server = createServer((request, response) => {
    if (request.method !== "GET" || !request.url!.startsWith("/")) response.writeHead(405).end();
    else serve(request, response).catch(() => response.destroy());
  });
  await once(server.listen(socket), "listening");
  return server;
}
