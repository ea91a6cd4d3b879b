// A small JSON server on loopback, for the engine and for the control port.

import { once } from "node:events";
import { createServer, type Server, type ServerResponse } from "node:http";
import type { AddressInfo, Server as NetServer } from "node:net";
import { text } from "node:stream/consumers";

export interface Call<Body> {
  method: string;
  url: URL;
  body: Body;
  response: ServerResponse;
}

/** A handler's result is the reply. What it throws is a 400, with the message as text. */
export function jsonServer<Body>(handle: (call: Call<Body>) => unknown): Server {
  const server = createServer(async (request, response) => {
    try {
      const body = JSON.parse((await text(request)) || "{}") as Body;
      const url = new URL(request.url ?? "", "http://loopback");
      const result = await handle({ method: request.method ?? "", url, body, response });
      response.setHeader("content-type", "application/json").end(JSON.stringify(result ?? null));
    } catch (error) {
      response.statusCode = 400;
      response.end(error instanceof Error ? error.message : String(error));
    }
  });
  // Closing an idle connection could cross a client's next request on it.
  server.keepAliveTimeout = 0;
  return server;
}

export async function listenOnLoopback(server: NetServer, port = 0): Promise<number> {
  await once(server.listen(port, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}
