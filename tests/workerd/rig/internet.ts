// Stands in for all that the Worker's `fetch` can reach: a test's own server, or nothing.

import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

const NOTHING = "HTTP/1.1 502 Bad Gateway\r\nconnection: close\r\n\r\nthis rig has no internet\n";

export class Internet {
  /** The test's server, on loopback. */
  port: number | undefined;
  readonly server = createServer({ noDelay: true }, (client) => {
    const { port } = this;
    if (port)
      pipeline(client, connect({ host: "127.0.0.1", port, noDelay: true }), client, () => {});
    else client.on("error", () => {}).once("data", () => client.end(NOTHING));
  });
}
