// The template under `wrangler dev`, with workerd's own `ctx.container` and real containers. wrangler
// pulls a sidecar image: Cloudflare's, or the one that MINIFLARE_CONTAINER_EGRESS_IMAGE names.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { CONTRACT_WORKER, containerContract } from "../workerd/contract.ts";
import { outboundTests, SITE } from "../workerd/outbound.ts";
import { previewTests } from "../workerd/previews.ts";
import { certify } from "../workerd/rig/certificates.ts";
import { accepted, assertRefused } from "../workerd/rig/client.ts";
import { docker } from "../workerd/rig/docker.ts";
import { serveSite } from "../workerd/rig/site.ts";
import { outlivesTerm, savesOnTerm } from "../workerd/term.ts";
import { imageTests, underWranglerDev } from "./rig.ts";

const folder = mkdtempSync(join(tmpdir(), "site-"));
const sites = [];
before(async () => {
  const identity = await certify(folder, "site", "-addext", `subjectAltName=DNS:${SITE}`);
  // wrangler has the Worker's `fetch` trust this.
  process.env.NODE_EXTRA_CA_CERTS = join(folder, "site.crt");
  sites.push(
    createServer().listen(80, "127.0.0.1"),
    createSecureServer(identity).listen(443, "127.0.0.1"),
  );
  await Promise.all(sites.map((site) => once(serveSite(site), "listening")));
});
after(() => {
  for (const site of sites) site.close().closeAllConnections();
  rmSync(folder, { recursive: true });
});

underWranglerDev("ctx.container, on workerd with Docker", containerContract, CONTRACT_WORKER);

underWranglerDev("the template, on workerd with Docker", (bridge, name) => {
  /** The names of its running containers, the newest first, without the sidecars. */
  async function containers() {
    const names = await docker("ps", `--filter=name=${name}`, "--format={{.Names}}");
    return names.split("\n").filter((it) => it && !it.endsWith("-proxy"));
  }
  const signalNewest = async (signal) =>
    docker("kill", `--signal=${signal}`, (await containers())[0]);

  imageTests(bridge);

  test("a destroy is confirmed only once Docker's container has stopped", async () => {
    const lease = await bridge.acquire();
    assert.equal((await containers()).length, 1);
    accepted(await bridge.destroy(lease));
    assert.deepEqual(await containers(), []);
  });

  test("a container that is killed loses its lease, which gives the exit code", async () => {
    const lease = await bridge.acquire();
    await signalNewest("KILL");
    const { endReason, endCause } = await bridge.ended(lease);
    assert.equal(endReason, "lost");
    assert.match(endCause, /exit code: 137\b/);
    assertRefused(await bridge.tryCommand(lease), 410, "lease_lost");
    assert.deepEqual(await containers(), []);
  });

  outlivesTerm(bridge, () => signalNewest("TERM"));
  savesOnTerm(bridge, () => signalNewest("TERM"));
  previewTests(bridge);
  outboundTests(bridge);
});
