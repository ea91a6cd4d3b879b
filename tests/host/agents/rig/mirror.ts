// Serves the package registries on a Unix socket, to read only. It keeps npm's tarballs, since
// each bridge installs the same ones.

import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createReadStream, existsSync } from "node:fs";
import { mkdir, rename, writeFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { HOSTS, REGISTRIES } from "./names.ts";

const TARBALLS = join(import.meta.dirname, "../../node_modules/.cache/agent-tarballs");

export async function startMirror(socket: string) {
  const configured = execFileSync("npm", ["config", "get", "registry"], { encoding: "utf8", stdio: "pipe" });
  const registry = configured.trim().replace(/\/$/, "");
  await mkdir(TARBALLS, { recursive: true });

  async function serve({ url, headers }: IncomingMessage, response: ServerResponse) {
    const host = headers.host!.split(":")[0];
    const asked = { headers: { accept: headers.accept ?? "*/*" } };
    if (!REGISTRIES.includes(host)) return response.writeHead(404).end();
    if (host !== HOSTS.npm) {
      const answer = await fetch(`https://${host}${url}`, asked);
      response.writeHead(answer.status, { "content-type": answer.headers.get("content-type") ?? "" });
      return response.end(await answer.bytes());
    }
    const file = url!.endsWith(".tgz") && join(TARBALLS, encodeURIComponent(url!));
    if (!file || !existsSync(file)) {
      const answer = await fetch(registry + url, asked);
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
