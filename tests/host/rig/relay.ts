// A TCP relay on loopback, whose connections a test can cut.

import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { atEnd } from "./scratch.ts";

export async function startRelay(target: string) {
  const sockets = new Set<Socket>();
  const server = createServer((near) => {
    const far = connect(Number(new URL(target).port), "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.setNoDelay().pipe(to);
      from.on("error", () => to.destroy()).on("close", () => sockets.delete(from));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  /** Gives the number of sockets that it closed. */
  function cut() {
    const count = sockets.size;
    for (const socket of sockets) socket.destroy();
    return count;
  }
  atEnd(() => server.close() && cut());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, cut };
}
