// A TCP relay on loopback, whose connections a test can cut.

import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { createServer as createSecureServer } from "node:tls";
import { atEnd } from "./scratch.ts";

/** With a key and a certificate for `localhost` it ends TLS, as Cloudflare's edge does. */
export async function startRelay(target: string, tls?: { key: Buffer; cert: Buffer }) {
  const sockets = new Set<Socket>();
  let isDown = false;

  function pass(near: Socket) {
    if (isDown) return void near.destroy();
    const far = connect(Number(new URL(target).port), "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.setNoDelay().pipe(to);
      from.on("error", () => to.destroy()).on("close", () => sockets.delete(from));
    }
  }
  const server = tls ? createSecureServer(tls, pass) : createServer(pass);
  await once(server.listen(0, "127.0.0.1"), "listening");

  /** Gives the number of sockets that it closed. */
  function cut() {
    const count = sockets.size;
    for (const socket of sockets) socket.destroy();
    return count;
  }

  /** Cuts every connection, and lets no new one through until `over` has settled. */
  async function outage(over: () => Promise<unknown>) {
    isDown = true;
    cut();
    await over().finally(() => (isDown = false));
  }
  atEnd(() => server.close() && cut());
  const origin = tls ? "https://localhost" : "http://127.0.0.1";
  return { url: `${origin}:${(server.address() as AddressInfo).port}`, cut, outage };
}
