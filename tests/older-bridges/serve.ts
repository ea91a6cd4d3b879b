// Serves one of the two older bridges, with bubblewrap for its containers.
//
//   node tests/older-bridges/serve.ts --kind 0.1|stock [--listen 127.0.0.1:0] [--until-stdin-ends]
//
// From the environment: BRIDGE_AUTH_TOKEN (if it is empty, the 0.1 bridge refuses everyone and the
// stock bridge nobody), BRIDGE_BRAND (`evermore`, or `paperclip`) for the 0.1 bridge's routes, and
// MAX_LEASES, the number of containers that can run. Stdout has two lines:
//
//   listening on http://127.0.0.1:PORT
//   control on http://127.0.0.1:PORT2
//
// On TERM or INT, or when stdin ends if so asked, it ends its containers and removes its folder,
// which is in $TMPDIR or else /var/tmp. The control port needs no token:
//
//   GET  /counts               {"running": N, "starts": N, "sessions": [NAME]}, as POSTs reply too
//   POST /requests             the requests since this was last asked
//   POST /kill                 every container goes to sleep, and loses its disk
//   POST /idle?minutes=N       as do those of the 0.1 bridge that would sleep in that idle time
//   POST /hang-streams         from now on the 0.1 bridge's streamed commands never start
//   POST /fail-destroy         the next destroy throws
//   POST /cut?at=request       the next command's connection is cut before the bridge has it
//   POST /cut?at=reply         … or at the first event of its reply, while it runs on
//   POST /cut?at=nowhere       … or not at all; each of these is for one more command

import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";

import { removeFolder } from "../workerd/rig/bubblewrap.ts";
import { jsonServer, listenOnLoopback } from "../workerd/rig/json-server.ts";
import { Containers } from "./containers.ts";
import { Edge } from "./edge.ts";
import { stockBridge } from "./stock.ts";
import { messageOf } from "./v1-exec.ts";
import { v1Bridge } from "./v1.ts";

async function control(containers: Containers, edge: Edge, url: URL) {
  if (url.pathname === "/requests") return edge.seen.splice(0);
  if (url.pathname === "/kill") await containers.stopAll();
  else if (url.pathname === "/idle") await containers.idle(Number(url.searchParams.get("minutes")));
  else if (url.pathname === "/hang-streams") containers.streamsHang = true;
  else if (url.pathname === "/fail-destroy") containers.failingDestroys++;
  else if (url.pathname === "/cut") edge.cuts.push(url.searchParams.get("at") ?? "reply");
  else if (url.pathname !== "/counts") throw new Error(`no such fault: ${url.pathname}`);
  const running = [...containers.running.values()];
  const sessions = running.flatMap((container) => container.sessions);
  return { running: running.length, starts: containers.starts, sessions };
}

async function serve(): Promise<void> {
  const { values } = parseArgs({
    options: {
      kind: { type: "string" },
      listen: { type: "string", default: "127.0.0.1:0" },
      "until-stdin-ends": { type: "boolean", default: false },
    },
  });
  if (values.kind !== "0.1" && values.kind !== "stock") throw new Error("--kind is 0.1 or stock");
  const port = /^127\.0\.0\.1:(\d{1,5})$/.exec(values.listen)?.[1];
  if (!port) throw new Error(`--listen must be 127.0.0.1:PORT, not ${values.listen}`);
  const { BRIDGE_AUTH_TOKEN: token, BRIDGE_BRAND = "evermore", MAX_LEASES = "50" } = process.env;
  if (token === undefined) throw new Error("set BRIDGE_AUTH_TOKEN to the bridge's token");

  const over = new Promise((finish) => {
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, finish);
    if (values["until-stdin-ends"]) process.stdin.on("end", finish).on("error", finish).resume();
  });
  const folder = mkdtempSync(join(process.env.TMPDIR ?? "/var/tmp", "older-bridge-"));
  const containers = new Containers(folder, Number(MAX_LEASES));
  try {
    const edge = new Edge(
      values.kind === "stock"
        ? await stockBridge(containers, token, folder)
        : v1Bridge(containers, token, BRIDGE_BRAND),
    );
    const bridge = await listenOnLoopback(edge.server, Number(port));
    const faults = await listenOnLoopback(jsonServer(({ url }) => control(containers, edge, url)));
    console.log(`listening on http://127.0.0.1:${bridge}\ncontrol on http://127.0.0.1:${faults}`);
    await over;
    edge.server.close().closeAllConnections();
  } finally {
    await containers.stopAll();
    await removeFolder(folder);
  }
}

await serve().catch((error: unknown) => {
  console.error(`error: ${messageOf(error)}`);
  process.exit(1);
});
process.exit(0);
