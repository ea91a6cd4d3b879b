// Runs in a closed container's network. It gives every name its own address, and passes ports 80 and
// 443 there to the Unix sockets of those names in a folder.
//
//   node sidecar.ts FOLDER

import { createSocket } from "node:dgram";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";

import { SIDECAR_ADDRESS } from "./machine.ts";

const HEADER_BYTES = 12;
const TYPE_A = 1;
/** The question's own name, the type A, the class IN, a minute to live, and four bytes. */
const RECORD = [0xc0, HEADER_BYTES, 0, TYPE_A, 0, 1, 0, 0, 0, 60, 0, 4];

const resolver = createSocket("udp4", (query, { port, address }) => {
  const nameEnd = query.indexOf(0, HEADER_BYTES) + 1;
  const answers = Number(query[nameEnd + 1] === TYPE_A);
  const header = [0x81, 0x80, 0, 1, 0, answers, 0, 0, 0, 0];
  const record = answers ? [...RECORD, ...SIDECAR_ADDRESS.split(".").map(Number)] : [];
  const id = query.subarray(0, 2);
  const question = query.subarray(HEADER_BYTES, nameEnd + 4);
  resolver.send(Buffer.from([...id, ...header, ...question, ...record]), port, address);
});
await once(resolver.bind(53, SIDECAR_ADDRESS), "listening");

for (const port of [80, 443]) {
  const server = createServer({ noDelay: true }, (client) => {
    pipeline(client, connect(join(process.argv[2] ?? "", String(port))), client, () => {});
  });
  await once(server.listen(port, SIDECAR_ADDRESS), "listening");
}
process.stdin.on("end", () => process.exit()).resume();
console.log("listening");
