// The template under `wrangler dev`, with workerd's own `ctx.container` and real containers. wrangler
// pulls a sidecar image: Cloudflare's, or the one that MINIFLARE_CONTAINER_EGRESS_IMAGE names.

import assert from "node:assert/strict";
import { test } from "node:test";

import { CONTRACT_WORKER, containerContract } from "../workerd/contract.ts";
import { accepted, assertRefused } from "../workerd/rig/client.ts";
import { docker } from "../workerd/rig/docker.ts";
import { outlivesTerm } from "../workerd/term.ts";
import { imageTests, underWranglerDev } from "./rig.ts";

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
});
