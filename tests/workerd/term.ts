// The TERM that Cloudflare sends before it restarts a container's machine.

import assert from "node:assert/strict";
import { test } from "node:test";

import { accepted, hex, pathOf, resultOf, until } from "./rig/client.ts";

/** Declares the test. `terminate` sends TERM to a lease's container. */
export function outlivesTerm(bridge, terminate) {
  test("after TERM a running command finishes, no new one starts, and the lease is lost", async () => {
    const lease = await bridge.acquire();
    const id = hex(8);
    const output = await bridge.start(lease, "cat; echo finished", { id, stdinOpen: true });
    await terminate(lease);
    await until("new commands are refused", async () => {
      const response = await bridge.start(lease, "true");
      await response.arrayBuffer();
      return !response.ok;
    });
    accepted(await bridge.call("PUT", `${pathOf(lease)}/commands/${id}/stdin?offset=0&end=true`));
    const { stdout, exitCode } = await resultOf(output);
    assert.deepEqual([stdout, exitCode], ["finished\n", 0]);
    const { endReason, endCause } = await bridge.ended(lease);
    assert.equal(endReason, "lost");
    assert.match(endCause, /exit code: 0\b/);
  });
}

/** The same. `hurry` may bring on the look that a bridge takes at each lease once a minute. */
export function savesOnTerm(bridge, terminate, hurry = () => {}) {
  test("after TERM a lease that sleeps is saved before its container goes", async (t) => {
    const lease = await bridge.acquire({ sleeps: true });
    t.after(() => bridge.destroy(lease));
    await bridge.sh(lease, "echo kept > note");
    await terminate(lease);
    await until("it sleeps", async () => {
      await hurry(lease);
      return (await bridge.show(lease)).state === "asleep";
    });
    assert.equal(await bridge.sh(lease, "cat note"), "kept\n");
  });
}
