// What the template says when a container will not start, or stops under a lease.

import assert from "node:assert/strict";
import { test } from "node:test";

import { onWorkerd } from "./rig/bridges.ts";
import { API, assertRefused, newId, until, V1, wish } from "./rig/client.ts";
import { outlivesTerm } from "./term.ts";

/** What workerd says of an unknown image, and the errors that Cloudflare's SDK does not retry. */
const PERMANENT = [
  "container failed to start",
  "ran out of memory",
  "too many subprocesses",
  "no such image",
  "no application that matches",
  "no container application assigned",
];

onWorkerd("stops", {}, (bridge) => {
  const failStarts = (times, message) =>
    bridge.control(`/start-error?${new URLSearchParams({ times, message })}`);

  for (const phrase of PERMANENT) {
    test(`a start that says "${phrase}" fails at once, with its cause`, async (t) => {
      const message = `Container error: ${phrase.toUpperCase()} (test)`;
      const cause = new RegExp(phrase, "i");
      const { starts } = await failStarts(1000, message);
      t.after(() => failStarts(0, message));
      const id = newId();
      const reply = await bridge.once("PUT", `${API}/leases/${id}`, wish());
      assertRefused(reply, 500, "internal_error", cause);
      const { endReason, endCause } = await bridge.ended({ id });
      assert.equal(endReason, "failed");
      assert.match(endCause, cause);
      // For a 0.1 client the bridge does the repeating, and must not here.
      const old = await bridge.once("POST", `${V1}/leases/acquire`, {
        environmentId: "e",
        runId: id,
      });
      assertRefused(old, 500, "internal_error", cause);
      assert.deepEqual(await bridge.control("/counts"), { running: 0, starts: starts + 2 });
      await until("the slots are free", async () => (await bridge.health()).liveLeases === 0);
    });
  }

  test("any other start error is a 503, and the same acquire then works", async () => {
    await failStarts(1, "Network connection lost");
    const id = newId();
    const asked = wish();
    const reply = await bridge.once("PUT", `${API}/leases/${id}`, asked);
    assertRefused(reply, 503, "unavailable", /Network connection lost/);
    assert.equal((await bridge.put(id, asked)).body.state, "running");
    await bridge.destroyAll();
  });

  for (const [fault, cause] of [
    ["code=3", /exit code: 3\b/],
    ["code=137", /exit code: 137\b.*SIGKILL/],
    ["code=0", /exit code: 0\b/],
    ["message=The container ran out of memory", /ran out of memory/],
  ]) {
    test(`a container that stops with ${fault} loses its lease, which says why`, async () => {
      const lease = await bridge.acquire();
      await bridge.control(`/kill?lease=${lease.id}&${fault}`);
      const { endReason, endCause } = await bridge.ended(lease);
      assert.equal(endReason, "lost");
      assert.match(endCause, cause);
    });
  }

  test("a destroy is not blamed on the exit code that it causes", async () => {
    const lease = await bridge.acquire();
    await bridge.destroy(lease);
    const { endReason, endCause } = await bridge.ended(lease);
    assert.deepEqual([endReason, endCause ?? null], ["destroyed", null]);
  });

  test("a container that went while the Worker was down is lost, with no made-up cause", async () => {
    const lease = await bridge.acquire();
    await bridge.redeploy();
    await bridge.control(`/kill?lease=${lease.id}`);
    const { endReason, endCause } = await bridge.ended(lease);
    assert.equal(endReason, "lost");
    assert.doesNotMatch(endCause ?? "", /monitor\(\)/);
  });

  outlivesTerm(bridge, (lease) => bridge.control(`/terminate?lease=${lease.id}`));
});
