// Runs in a container's network, and passes a Unix socket to a port there, until its stdin ends.
//
//   node doorway.ts SOCKET PORT

import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

const [socket, port] = process.argv.slice(2);
const server = createServer((client) => {
  const runner = connect({ host: "127.0.0.1", port: Number(port), noDelay: true });
  pipeline(client, runner, client, () => {});
});
await once(server.listen(socket), "listening");
process.stdin.on("end", () => process.exit()).resume();
console.log("listening");
