// The lease table of docs/protocol.md.

import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";

import { onEveryBridge } from "./rig/bridges.ts";
import { accepted, assertRefused, hex, HOUR, newId, V2, wish } from "./rig/client.ts";

onEveryBridge("leases", {}, (bridge) => {
  beforeEach(() => bridge.destroyAll());

  test("health gives the bridge's kind, its default limits and its live leases", async () => {
    await bridge.acquire();
    const { bridge: info, liveLeases } = await bridge.health();
    assert.equal(info.kind, bridge.kind);
    assert.deepEqual(info.limits, { maxLeases: 50, maxIdleMs: 24 * HOUR, holdMs: HOUR / 4 });
    assert.equal(liveLeases, 1);
  });

  test("a new lease has the proposed generation, a workspace and a clipped owner", async () => {
    const asked = wish({ owner: { runId: "😀".repeat(300), client: "test" }, held: true });
    const lease = accepted(await bridge.put("Lease_1", asked));
    assert.deepEqual(
      [lease.id, lease.generation, lease.state],
      ["Lease_1", asked.generation, "running"],
    );
    assert.deepEqual([lease.owner.runId, lease.owner.client], ["😀".repeat(200), "test"]);
    assert.equal(lease.deadline, lease.heldUntil);
    assert.equal(await bridge.sh(lease, "pwd"), `${lease.remoteCwd}\n`);
  });

  test("repeats of an acquire, at once or later, get one sandbox", async () => {
    const [id, asked] = [newId(), wish()];
    const leases = (await Promise.all([1, 2, 3, 4].map(() => bridge.put(id, asked)))).map(accepted);
    await bridge.sh(leases[0], "echo kept > file");
    leases.push(accepted(await bridge.put(id, asked)));
    for (const lease of leases) assert.equal(await bridge.sh(lease, "cat file"), "kept\n");
    assert.equal((await bridge.health()).liveLeases, 1);
  });

  test("a reusable lease is joined, on terms that a late repeat does not undo", async () => {
    const first = await bridge.acquire({ reusable: true, owner: { runId: "a" }, held: true });
    await bridge.sh(first, "echo kept > file");
    const terms = { keepAlive: true, expiresAt: Date.now() + HOUR };
    const second = await bridge.acquire(
      { reusable: true, owner: { runId: "b" }, ...terms },
      first.id,
    );
    assert.deepEqual(
      [second.generation, second.owner.runId, second.heldUntil, second.keepAlive, second.expiresAt],
      [first.generation, "b", null, true, terms.expiresAt],
    );
    assert.equal(await bridge.sh(second, "cat file"), "kept\n");

    const late = await bridge.acquire(
      { reusable: true, held: true, generation: first.generation },
      first.id,
    );
    assert.deepEqual(
      [late.owner.runId, late.heldUntil, late.expiresAt],
      ["b", null, terms.expiresAt],
    );
  });

  test("a late repeat of a join undoes no terms, and revives nothing", async () => {
    const first = await bridge.acquire({ reusable: true });
    const join = { reusable: true, held: true, generation: "1".repeat(32) };
    await bridge.acquire(join, first.id);
    await bridge.acquire({ reusable: true, held: false }, first.id);
    assert.equal((await bridge.acquire(join, first.id)).heldUntil, null);
    await bridge.destroy(first);
    assertRefused(await bridge.put(first.id, wish(join)), 410, "lease_lost");
  });

  test("clients that race for a reusable id share one lease", async () => {
    const id = newId();
    const leases = await Promise.all([1, 2, 3].map(() => bridge.acquire({ reusable: true }, id)));
    assert.equal(new Set(leases.map((lease) => lease.generation)).size, 1);
  });

  test("a lease is shared only if both sides are reusable", async () => {
    for (const [first, second] of [
      [false, false],
      [false, true],
      [true, false],
    ]) {
      const lease = await bridge.acquire({ reusable: first });
      assertRefused(await bridge.put(lease.id, wish({ reusable: second })), 400, "invalid_request");
      assert.equal((await bridge.show(lease)).state, "running");
    }
  });

  test("a reusable lease of another size is replaced", async () => {
    const small = await bridge.acquire({ reusable: true, instanceType: "lite" });
    await bridge.sh(small, "touch file");
    const large = await bridge.acquire({ reusable: true, instanceType: "standard-4" }, small.id);
    assert.notEqual(large.generation, small.generation);
    assert.equal(await bridge.sh(large, "ls"), "");
    assertRefused(await bridge.tryCommand(small), 410, "lease_lost");
  });

  test("a destroyed lease stays destroyed, and its late calls miss its successor", async () => {
    const old = await bridge.acquire({ reusable: true });
    const lateCalls = async () => {
      assert.deepEqual(accepted(await bridge.destroy(old)), {
        id: old.id,
        generation: old.generation,
      });
      for (const reply of [
        await bridge.put(old.id, wish({ reusable: true, generation: old.generation })),
        await bridge.post(old, "resume", { held: true }),
        await bridge.post(old, "renew"),
        await bridge.post(old, "keep", { stopCommands: true }),
        await bridge.tryCommand(old),
      ]) {
        assertRefused(reply, 410, "lease_lost");
      }
    };
    await lateCalls();
    const { state, endReason, deadline } = await bridge.show(old);
    assert.deepEqual([state, endReason, deadline], ["ended", "destroyed", null]);
    const successor = await bridge.acquire({ reusable: true }, old.id);
    const command = await bridge.leave(successor, "cat");
    await lateCalls();
    assert.equal((await bridge.finish(successor, command)).exitCode, 0);
  });

  test("a destroy that overtakes its acquire lets nothing start", async () => {
    const lease = { id: newId(), generation: hex() };
    accepted(await bridge.destroy(lease));
    assertRefused(
      await bridge.put(lease.id, wish({ generation: lease.generation })),
      410,
      "lease_lost",
    );
    assert.equal((await bridge.health()).liveLeases, 0);
  });

  test("an id that was never acquired is lost", async () => {
    assertRefused(await bridge.call("GET", `${V2}/leases/${newId()}`), 410, "lease_lost");
    assertRefused(await bridge.tryCommand({ id: newId(), generation: hex() }), 410, "lease_lost");
  });

  test("emptying the workspace does not lose a lease", async () => {
    const lease = await bridge.acquire();
    await bridge.sh(lease, "find . -mindepth 1 -delete");
    assert.equal(accepted(await bridge.post(lease, "resume", { held: false })).state, "running");
  });

  test("resume sets a hold, renew moves only a hold that is set, and keep clears it", async () => {
    const lease = await bridge.acquire();
    assert.equal(accepted(await bridge.post(lease, "renew")).heldUntil, null);
    const held = accepted(await bridge.post(lease, "resume", { held: true }));
    const left = accepted(await bridge.post(lease, "resume", { held: false }));
    assert(held.heldUntil > held.now);
    assert.equal(left.heldUntil, held.heldUntil);
    await bridge.waitUntil(left.now + 2);
    const renewed = accepted(await bridge.post(lease, "renew"));
    assert(renewed.heldUntil > held.heldUntil);
    assert.equal(renewed.lastActiveAt, left.lastActiveAt);
    assert.equal(
      accepted(await bridge.post(lease, "keep", { stopCommands: false })).heldUntil,
      null,
    );
  });

  test("show lists running commands, which keep ends only on request", async () => {
    const lease = await bridge.acquire();
    const id = await bridge.leave(lease, "cat");
    accepted(await bridge.post(lease, "keep", { stopCommands: false }));
    const { commands } = await bridge.show(lease);
    assert.deepEqual(
      commands.map((it) => [it.id, it.program, it.exit]),
      [[id, "sh", null]],
    );
    accepted(await bridge.post(lease, "keep", { stopCommands: true }));
    assert.deepEqual((await bridge.show(lease)).commands, []);
  });

  test("a request from an earlier turn changes nothing", async () => {
    const lease = await bridge.acquire({ reusable: true, held: true });
    assert.equal(accepted(await bridge.post(lease, "resume?turn=0", { held: true })).turn, 1);
    const joiner = wish({ reusable: true, held: true });
    assert.equal(accepted(await bridge.put(lease.id, joiner)).turn, 2);
    assert.equal(accepted(await bridge.put(lease.id, joiner)).turn, 2);
    await bridge.leave(lease, "cat");
    const body = { held: true, stopCommands: true };
    assertRefused(await bridge.post(lease, "keep?turn=1", body), 409, "lease_busy");
    assertRefused(await bridge.post(lease, "resume?turn=1", body), 409, "lease_busy");
    assertRefused(await bridge.destroy(lease, "?turn=1"), 409, "lease_busy");
    const shown = await bridge.show(lease);
    assert(shown.heldUntil > shown.now && shown.commands.length === 1);
    assert.equal(accepted(await bridge.post(lease, "keep?turn=2", body)).heldUntil, null);
    assert.deepEqual((await bridge.show(lease)).commands, []);
    accepted(await bridge.destroy(lease, "?turn=2"));
    accepted(await bridge.destroy(lease, "?turn=0"));
  });

  test("a conditional destroy spares a lease that is held, reusable, busy or lately active", async () => {
    const [held, reusable, plain] = await Promise.all(
      [{ held: true }, { reusable: true }, {}].map((terms) => bridge.acquire(terms)),
    );
    const command = await bridge.leave(plain, "cat");
    for (const lease of [held, reusable, plain]) {
      assertRefused(await bridge.destroy(lease, "?ifIdleMs=0"), 409, "lease_busy");
    }
    await bridge.finish(plain, command);
    assertRefused(await bridge.destroy(plain, `?ifIdleMs=${HOUR}`), 409, "lease_busy");
    accepted(await bridge.destroy(plain, "?ifIdleMs=0"));
    assert.equal((await bridge.health()).liveLeases, 2);
  });

  test("the list is paged by id, shows ended leases on request, and is no activity", async () => {
    const [, b, c] = await Promise.all(
      ["z-a", "z-b", "z-c", "z-d"].map((id) => bridge.acquire({}, id)),
    );
    accepted(await bridge.destroy(b));
    const page = async (query) => {
      const { leases, next } = await bridge.list(query);
      return [leases.map((lease) => lease.id).join(), next];
    };
    assert.deepEqual(await page("?limit=2"), ["z-a,z-c", "z-c"]);
    assert.deepEqual(await page("?limit=2&after=z-c"), ["z-d", null]);
    assert.deepEqual(await page("?after=z-a&ended=true"), ["z-b,z-c,z-d", null]);

    const lastActiveAt = async () => (await bridge.list("?after=z-b")).leases[0].lastActiveAt;
    await bridge.show(c);
    assert.equal(await lastActiveAt(), c.lastActiveAt);
    await bridge.waitUntil(c.now + 2);
    await bridge.sh(c, "true");
    assert((await lastActiveAt()) > c.lastActiveAt);
  });
});

onEveryBridge("MAX_LEASES", { MAX_LEASES: "2" }, (bridge) => {
  test("a crowd gets no more leases than the limit, and an end frees a slot", async () => {
    const asks = Array.from({ length: 6 }, () => [newId(), wish({ reusable: true })]);
    const replies = await Promise.all(asks.map((ask) => bridge.put(...ask)));
    const leases = replies.filter((reply) => reply.status === 200).map(accepted);
    assert.equal(leases.length, 2);
    const refused = replies.findIndex((reply) => reply.status !== 200);
    assertRefused(replies[refused], 409, "lease_limit", /2/);
    assert.equal((await bridge.list("?ended=true")).leases.length, 2);

    await bridge.acquire({ reusable: true }, leases[0].id);
    await bridge.acquire({ reusable: true, instanceType: "standard-3" }, leases[0].id);
    accepted(await bridge.destroy(leases[1]));
    accepted(await bridge.put(...asks[refused]));
    assertRefused(await bridge.put(leases[1].id, wish()), 409, "lease_limit");
    assert.equal((await bridge.show(leases[1])).endReason, "destroyed");
  });
});
