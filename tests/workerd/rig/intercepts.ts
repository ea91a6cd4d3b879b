// Plays Cloudflare's outbound intercepts for one closed container: it takes HTTP on port 80 and HTTPS
// on 443, under an authority of the container's own, and hands each request to the Worker.

import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { createServer, type IncomingMessage, request, type Server } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { setTimeout as pause } from "node:timers/promises";
import { createSecureContext, type SecureContext } from "node:tls";

import { certify } from "./certificates.ts";
import type { Machine } from "./machine.ts";

/** Cloudflare's authority comes up to 10 s late, and a snapshot holds an earlier one until then. */
const AUTHORITY_DELAY_MS = 200;

export type Scheme = "http" | "https";

export class Intercepts {
  readonly #machine: Machine;
  readonly #folder: string;
  readonly #workerPort: () => number;
  /** What the double knows each scheme's entry point by. */
  readonly #targets = new Map<Scheme, string>();
  readonly #certificates = new Map<string, Promise<SecureContext>>();
  #sidecar: Promise<unknown> | undefined;

  constructor(machine: Machine, folder: string, workerPort: () => number) {
    this.#machine = machine;
    this.#folder = mkdtempSync(join(folder, "i"));
    this.#workerPort = workerPort;
  }

  async set(scheme: Scheme, target: string): Promise<void> {
    const isNew = !this.#targets.has(scheme);
    this.#targets.set(scheme, target);
    await (this.#sidecar ??= this.#startSidecar(this.#machine.sidecar(this.#folder)));
    if (!isNew) return;
    if (scheme === "http") return this.#serve(createServer(), scheme, 80);
    await certify(this.#folder, "authority", "-addext", "keyUsage=critical,keyCertSign");
    const SNICallback = (name: string, done: (error: Error | null, it?: SecureContext) => void) => {
      this.#contextFor(name).then((context) => done(null, context), done);
    };
    await this.#serve(createSecureServer({ SNICallback }), scheme, 443);
    void pause(AUTHORITY_DELAY_MS)
      .then(() => this.#machine.trust(join(this.#folder, "authority.crt")))
      // It fails if the container has ended meanwhile.
      .catch(() => {});
  }

  async #startSidecar(sidecar: ChildProcess): Promise<void> {
    void this.#machine.exited.then(() => sidecar.stdin?.end());
    const said = once(sidecar.stdout as Readable, "data").then(() => true);
    if ((await Promise.race([said, once(sidecar, "close")])) !== true)
      throw new Error("the sidecar did not start; its message is above");
  }

  async #serve(server: Server, scheme: Scheme, port: number): Promise<void> {
    const headersOf = ({ rawHeaders }: IncomingMessage) => [
      ...rawHeaders,
      ...["rig-scheme", scheme, "rig-intercept", this.#targets.get(scheme) ?? ""],
    ];
    const worker = () => ({ host: "127.0.0.1", port: this.#workerPort() });
    server.on("request", (incoming, response) => {
      const { method, url: path } = incoming;
      const options = { ...worker(), method, path, headers: headersOf(incoming), agent: false };
      const outgoing = request(options, (answer) => {
        response.writeHead(answer.statusCode ?? 502, answer.rawHeaders).flushHeaders();
        pipeline(answer, response).catch(() => answer.destroy());
      });
      outgoing.on("error", () => response.destroy());
      incoming.pipe(outgoing);
    });
    server.on("upgrade", (incoming, socket) => {
      const lines = headersOf(incoming).map((it, index) => it + (index % 2 ? "\r\n" : ": "));
      const outgoing = connect(worker());
      outgoing.write(`GET ${incoming.url} HTTP/1.1\r\n${lines.join("")}\r\n`);
      pipeline(socket, outgoing, socket).catch(() => outgoing.destroy());
    });
    void this.#machine.exited.then(() => server.close());
    await once(server.listen(join(this.#folder, String(port))), "listening");
  }

  #contextFor(name: string): Promise<SecureContext> {
    if (!/^[\w.-]+$/.test(name)) return Promise.reject(new Error(`${name} is no host name`));
    const context =
      this.#certificates.get(name) ??
      certify(
        this.#folder,
        `host-${this.#certificates.size}`,
        ...["-CA", "authority.crt", "-CAkey", "authority.key"],
        ...["-addext", `subjectAltName=DNS:${name}`, "-addext", "basicConstraints=CA:FALSE"],
      ).then(createSecureContext);
    this.#certificates.set(name, context);
    return context;
  }
}
