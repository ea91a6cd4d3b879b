// Serves a Worker's `fetch` over HTTP, keeps a record of requests, and can cut one.

import { createServer, type IncomingHttpHeaders, type Server } from "node:http";
import { buffer } from "node:stream/consumers";

export interface Seen {
  method: string;
  path: string;
  headers: IncomingHttpHeaders;
  /** Its beginning. */
  body: string;
}

const KEPT_REQUESTS = 1000;
const KEPT_BYTES = 64 << 10;

export class Edge {
  readonly server: Server;
  readonly seen: Seen[] = [];
  /** Where each of the next commands is cut: at its `request`, at its `reply`, or nowhere. */
  readonly cuts: string[] = [];

  constructor(fetch: (request: Request) => Promise<Response>) {
    this.server = createServer({ noDelay: true }, async (request, response) => {
      const { method = "GET", url: path = "/", headers } = request;
      try {
        const body = await buffer(request);
        this.seen.push({ method, path, headers, body: body.toString("utf8", 0, KEPT_BYTES) });
        if (this.seen.length > KEPT_REQUESTS) this.seen.shift();
        const cut = path.endsWith("/exec") ? this.cuts.shift() : undefined;
        if (cut === "request") return void response.destroy();
        const reply = await fetch(
          new Request(`http://bridge${path}`, {
            method,
            headers: headers as Record<string, string>,
            body: body.length > 0 ? body : null,
          }),
        );
        response.writeHead(reply.status, Object.fromEntries(reply.headers)).flushHeaders();
        for await (const chunk of reply.body ?? []) {
          response.write(chunk);
          if (cut === "reply") response.destroy();
        }
        response.end();
      } catch {
        response.destroy();
      }
    });
    // Closing an idle connection could cross a client's next request on it.
    this.server.keepAliveTimeout = 0;
  }
}
