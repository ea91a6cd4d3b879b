// When leases end by themselves. Each test waits for an end, or for a deadline that the bridge gave.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { onEveryBridge } from "./rig/bridges.ts";
import { accepted, assertRefused, HOUR, newId, until, wish } from "./rig/client.ts";

/** Long enough for a loaded machine to get its next request in first. */
const SOON = 4000;

onEveryBridge("deadlines", { LEASE_HOLD: `${SOON}ms`, MAX_IDLE: "6s" }, (bridge) => {
  /** Renews a lease until a time that it would not have lived to see. */
  const renewUntil = (lease, time) =>
    until("that time has come", async () => {
      await bridge.waitUntil(Date.now() + 200);
      return accepted(await bridge.post(lease, "renew")).now > time;
    });

  describe("a lease", { concurrency: true }, () => {
    test("ends at expiresAt, even under a running command", async () => {
      const { id } = await bridge.acquire({ reusable: true });
      const expiring = await bridge.acquire({ reusable: true, expiresAt: Date.now() + SOON }, id);
      assert.equal(expiring.deadline, expiring.expiresAt);
      await bridge.leave(expiring, "cat");
      const end = await bridge.ended(expiring);
      assert.equal(end.endReason, "expired");
      assert(end.now >= expiring.expiresAt);
      assertRefused(await bridge.tryCommand(expiring), 410, "lease_lost");
    });

    test("can't be given an expiry in the past", async () => {
      assertRefused(await bridge.put(newId(), wish({ expiresAt: 1 })), 400, "invalid_request");
    });

    test("that is held lasts while it is renewed, and no longer, keepAlive or not", async () => {
      const lease = await bridge.acquire({ held: true, keepAlive: true, sleepAfterMs: 100 });
      await renewUntil(lease, lease.now + 6500);
      await bridge.leave(lease, "cat");
      assert.equal((await bridge.ended(lease)).endReason, "abandoned");
    });

    test("ends after sleepAfterMs of idleness, which renewals do not put off", async () => {
      const lease = await bridge.acquire({ held: true, sleepAfterMs: 500 });
      await until("it is lost", async () => (await bridge.post(lease, "renew")).status === 410);
      assert.equal((await bridge.ended(lease)).endReason, "idle");
    });

    test("idles out at MAX_IDLE, whatever it asked for", async () => {
      const all = [{ keepAlive: true, sleepAfterMs: 100 }, { sleepAfterMs: HOUR }];
      for (const lease of await Promise.all(all.map((terms) => bridge.acquire(terms)))) {
        assert.equal(lease.deadline, lease.lastActiveAt + 6000);
        assert.equal((await bridge.ended(lease)).endReason, "idle");
      }
    });

    test("stays awake under a silent command with no client, and then idles out", async () => {
      const { id } = await bridge.acquire({ reusable: true });
      const command = await bridge.leave(await bridge.show({ id }), "cat; echo done");
      const lease = await bridge.acquire({ reusable: true, sleepAfterMs: 2500 }, id);
      await bridge.waitUntil(lease.deadline + 2500);
      assert.equal((await bridge.finish(lease, command)).stdout, "done\n");
      assert.equal((await bridge.ended(lease)).endReason, "idle");
    });
  });
});
