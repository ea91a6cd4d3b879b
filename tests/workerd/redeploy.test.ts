// What lasts when the Worker and all its Durable Objects are cut off and start again.

import assert from "node:assert/strict";
import { afterEach, test } from "node:test";

import { onWorkerd } from "./rig/bridges.ts";
import {
  accepted,
  API,
  assertRefused,
  hex,
  HOUR,
  newId,
  TOKEN,
  until,
  wish,
} from "./rig/client.ts";

onWorkerd("a redeploy", {}, (bridge) => {
  afterEach(() => bridge.destroyAll());
  const counts = () => bridge.control("/counts");

  test("keeps leases, running commands, ended generations and the container's timeout", async () => {
    const lease = await bridge.acquire();
    const gone = await bridge.acquire();
    accepted(await bridge.destroy(gone));
    const command = await bridge.leave(lease, "echo before; cat; echo after");
    const before = await counts();
    await bridge.redeploy();
    assert.equal((await bridge.finish(lease, command)).stdout, "before\nafter\n");
    assert.deepEqual(
      (await bridge.list()).leases.map(({ id }) => id),
      [lease.id],
    );
    assertRefused(
      await bridge.put(gone.id, wish({ generation: gone.generation })),
      410,
      "lease_lost",
    );
    assert.deepEqual(await counts(), before);
    await until(
      "the timeout is set again",
      async () => (await bridge.control("/containers"))[0].inactivityMs,
    );
  });

  test("in the middle of a cold start makes no second container", async () => {
    const { starts } = await bridge.control(`/slow-start?ms=${HOUR}`);
    const id = newId();
    const asked = wish();
    const cut = assert.rejects(bridge.put(id, asked));
    await until("it starts", async () => (await counts()).running === 1);
    await bridge.redeploy();
    await cut;
    await bridge.control("/slow-start?ms=0");
    assert.equal(await bridge.sh(accepted(await bridge.put(id, asked)), "echo up"), "up\n");
    assert.deepEqual(await counts(), { running: 1, starts: starts + 1 });
  });

  test("leaves deadlines in force, with no request to wake them", async () => {
    const { id } = await bridge.acquire({ reusable: true });
    await bridge.acquire({ reusable: true, expiresAt: Date.now() + 3000 }, id);
    await bridge.redeploy();
    await until("the slot is free", async () => (await bridge.health()).liveLeases === 0);
    assert.equal((await counts()).running, 0);
    assert.equal((await bridge.show({ id })).endReason, "expired");
  });

  test("does not hide a container that died before its object woke", async () => {
    const lease = await bridge.acquire();
    await bridge.redeploy();
    const before = await bridge.control("/kill");
    assertRefused(await bridge.tryCommand(lease), 410, "lease_lost");
    assert.deepEqual(await counts(), before);
  });

  test("rotates the token with one valid throughout, and an empty secret admits nobody", async () => {
    const lease = await bridge.acquire();
    const next = hex();
    const statuses = () =>
      Promise.all(
        [TOKEN, next, ""].map(
          async (token) =>
            (await bridge.call("GET", `${API}/leases/${lease.id}`, null, { token })).status,
        ),
      );
    for (const [secrets, expected] of [
      [{ BRIDGE_AUTH_TOKEN_NEXT: `${next}\n` }, [200, 200, 401]],
      [{ BRIDGE_AUTH_TOKEN: next, BRIDGE_AUTH_TOKEN_NEXT: null }, [401, 200, 401]],
      [{ BRIDGE_AUTH_TOKEN: "" }, [401, 401, 401]],
      [{ BRIDGE_AUTH_TOKEN: TOKEN }, [200, 401, 401]],
    ]) {
      await bridge.redeploy(secrets);
      assert.deepEqual(await statuses(), expected);
    }
  });

  test("with nonsense for a limit names it, and still runs and ends the leases that exist", async () => {
    const lease = await bridge.acquire();
    await bridge.redeploy({ MAX_IDLE: "a while" });
    for (const reply of [
      await bridge.call("GET", `${API}/health`),
      await bridge.put(newId(), wish()),
    ]) {
      assertRefused(reply, 500, "internal_error", /MAX_IDLE.*"a while"/);
    }
    assert.equal(await bridge.sh(lease, "echo alive"), "alive\n");
    assert.equal((await counts()).running, 1);
    accepted(await bridge.destroy(lease));
    await bridge.redeploy({ MAX_IDLE: null });
  });

  test("applies a lowered MAX_IDLE to the leases that exist", async () => {
    const lease = await bridge.acquire({ keepAlive: true });
    await bridge.redeploy({ MAX_IDLE: "500ms" });
    assert.equal((await bridge.ended(lease)).endReason, "idle");
  });
});
