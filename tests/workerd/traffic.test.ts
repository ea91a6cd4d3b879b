// Visitors' requests into a sandbox, and a sandbox's requests out.

import assert from "node:assert/strict";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { guarded, keySeen, outboundTests } from "./outbound.ts";
import { previewTests } from "./previews.ts";
import { onWorkerd } from "./rig/bridges.ts";
import { accepted, HOUR, newId, until, wish } from "./rig/client.ts";
import { listenOnLoopback } from "./rig/json-server.ts";
import { serveSite } from "./rig/site.ts";

onWorkerd("traffic", {}, (bridge) => {
  const site = serveSite(createServer());
  before(async () => bridge.control(`/internet?port=${await listenOnLoopback(site)}`));
  after(() => site.close().closeAllConnections());

  previewTests(bridge);
  outboundTests(bridge);

  test("a secret outlasts its object, is stored only in that object's vault, and goes with the lease", async () => {
    const { terms, secret } = guarded();
    // The first object goes between the container's start and its intercepts.
    const id = newId();
    const asked = wish(terms);
    await bridge.control(`/slow-start?ms=${HOUR}`);
    const cut = assert.rejects(bridge.put(id, asked));
    await until("it starts", async () => (await bridge.control("/counts")).running === 1);
    await bridge.redeploy();
    await cut;
    await bridge.control("/slow-start?ms=0");
    const lease = accepted(await bridge.put(id, asked));

    /** The objects and keys under which it is stored. */
    async function places() {
      await bridge.redeploy({}, join(import.meta.dirname, "worker/storage.ts"));
      const read = async (path) => (await fetch(bridge.url + path)).json();
      const { values } = await read(`/SANDBOX/${lease.id}`);
      const all = Object.entries({ ...values, register: await read("/REGISTER/register") });
      await bridge.redeploy();
      return all.filter(([, it]) => JSON.stringify(it).includes(secret.value)).map(([key]) => key);
    }
    await bridge.list();
    assert.deepEqual(await places(), ["vault"]);
    assert(!JSON.stringify(await bridge.control("/containers")).includes(secret.value));
    assert.equal(await keySeen(bridge, lease), secret.value);
    accepted(await bridge.destroy(lease));
    assert.deepEqual(await places(), []);
  });
});
