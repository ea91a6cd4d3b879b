// A small site for tests to visit, inside a sandbox or outside one, and a client for it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { buffer } from "node:stream/consumers";

/** It uses nothing from outside itself, so that its source can be run in a sandbox. */
export function serveSite(server) {
  const { createHash } = process.getBuiltinModule("node:crypto");
  const { gzipSync } = process.getBuiltinModule("node:zlib");
  server.on("request", async (incoming, response) => {
    const { method, url, headers } = incoming;
    if (url === "/events") {
      response.writeHead(200, { "content-type": "text/event-stream" }).write("data: first\n\n");
    } else if (url === "/moved") {
      response.writeHead(302, { location: "/elsewhere", "set-cookie": ["a=1", "b=2"] }).end();
    } else if (url === "/sized") {
      response.writeHead(200, { "content-length": 5 }).end("sized");
    } else if (url === "/packed") {
      // Stored and not deflated, which no one who packed it again would choose.
      response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("packed", { level: 0 }));
    } else {
      let bytes = 0;
      for await (const chunk of incoming) bytes += chunk.length;
      response.statusCode = url === "/missing" ? 404 : 200;
      response.end(JSON.stringify({ method, url, headers, bytes }));
    }
  });
  // Echoes each WebSocket frame of up to 125 bytes.
  server.on("upgrade", ({ headers }, socket) => {
    const key = `${headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`;
    const accept = createHash("sha1").update(key).digest("base64");
    const head = `connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-accept: ${accept}`;
    socket.write(`HTTP/1.1 101 Switching Protocols\r\n${head}\r\n\r\n`);
    socket.on("error", () => {}).on("end", () => socket.end());
    socket.on("data", (frame) => {
      const payload = frame.subarray(6).map((byte, index) => byte ^ frame[2 + (index % 4)]);
      socket.write(Buffer.from([frame[0], payload.length, ...payload]));
    });
  });
  return server;
}

/** A script that leaves the site running in a sandbox, and ends once it listens. */
export function siteScript(port) {
  const program = `(${serveSite})(http.createServer()).listen(${port}, "127.0.0.1", () => console.log("up"))`;
  return `cat > site.js <<'END'\n${program}\nEND
    rm -f site.log; setsid node -e "$(cat site.js)" > site.log 2>&1 &
    until [ -s site.log ]; do sleep 0.05; done; grep up site.log`;
}

/** A browser at one preview. Node's `fetch` would neither send that Host nor leave a body packed. */
export class Visitor {
  #bridge;
  #host;

  constructor(bridge, host) {
    this.#bridge = bridge;
    this.#host = host;
  }

  #request(path, { headers = {}, method = "GET" } = {}) {
    const options = { method, path, headers: { host: this.#host, ...headers }, agent: false };
    return request(this.#bridge.url, options);
  }

  /** The response, with its body still to be read. */
  async open(path, { body, ...options } = {}) {
    const outgoing = this.#request(path, options);
    // Without a length, so it is sent in chunks.
    if (body) outgoing.write(body);
    return (await once(outgoing.end(), "response"))[0];
  }

  async get(path, options) {
    const response = await this.open(path, options);
    return { status: response.statusCode, headers: response.headers, body: await buffer(response) };
  }

  /** A WebSocket that has echoed one message. */
  async socket() {
    const headers = {
      connection: "Upgrade",
      upgrade: "websocket",
      "sec-websocket-version": "13",
      "sec-websocket-key": Buffer.alloc(16).toString("base64"),
    };
    const outgoing = this.#request("/socket", { headers }).end();
    outgoing.on("response", ({ statusCode }) => outgoing.destroy(new Error(`got ${statusCode}`)));
    const [, socket] = await once(outgoing, "upgrade");
    socket.write(Buffer.from([0x81, 0x82, 0, 0, 0, 0, ...Buffer.from("hi")]));
    assert.equal(String((await once(socket, "data"))[0].subarray(2)), "hi");
    return socket;
  }
}
