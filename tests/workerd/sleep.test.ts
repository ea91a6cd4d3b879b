// What becomes of sleepers and snapshots when Cloudflare fails, or cuts the Worker off.

import assert from "node:assert/strict";
import { afterEach, test } from "node:test";

import { onWorkerd } from "./rig/bridges.ts";
import { accepted, API, assertRefused, hex, HOUR, pathOf, until } from "./rig/client.ts";
import { savesOnTerm } from "./term.ts";

onWorkerd("sleep", {}, (bridge) => {
  afterEach(() => bridge.destroyAll());
  const counts = () => bridge.control("/counts");
  const snapshots = () => bridge.control("/snapshots");
  const sleep = async (lease) => accepted(await bridge.post(lease, "sleep", {}));
  async function withNote() {
    const lease = await bridge.acquire({ sleeps: true });
    await bridge.sh(lease, "echo kept > note");
    return lease;
  }

  test("a redeploy in the middle of a save, and of the wake, loses nothing", async () => {
    const lease = await withNote();
    const { asked } = await snapshots();
    await bridge.control(`/slow-snapshot?ms=${HOUR}`);
    const saving = bridge.once("POST", `${pathOf(lease)}/sleep`, {}).catch(() => {});
    await until("the save has begun", async () => (await snapshots()).asked > asked);
    await bridge.redeploy();
    await saving;
    assert.equal((await bridge.control("/slow-snapshot?ms=0")).running, 1);
    await sleep(lease);
    assert.equal((await bridge.control(`/slow-start?ms=${HOUR}`)).running, 0);
    assert.equal((await bridge.health()).liveLeases, 0);

    const waking = bridge.start(lease, "true").catch(() => {});
    await until("the wake has begun", async () => (await counts()).running === 1);
    await bridge.redeploy();
    await waking;
    await bridge.control("/slow-start?ms=0");
    assert.equal(await bridge.sh(lease, "cat note"), "kept\n");
    assert.equal((await counts()).running, 1);
    assert.equal((await bridge.health()).liveLeases, 1);
  });

  test("a save goes on after its client has gone", async () => {
    const lease = await withNote();
    const { asked } = await snapshots();
    await bridge.control(`/slow-snapshot?ms=${HOUR}`);
    const client = new AbortController();
    const saving = bridge.once("POST", `${pathOf(lease)}/sleep`, {}, client).catch(() => {});
    await until("the save has begun", async () => (await snapshots()).asked > asked);
    client.abort();
    await saving;
    await bridge.control("/slow-snapshot?ms=0");
    await until("its container stops", async () => (await counts()).running === 0);
    assert.equal(await bridge.sh(lease, "cat note"), "kept\n");
  });

  test("a failed snapshot leaves the container running, and a wake with no capacity the files", async () => {
    const lease = await withNote();
    const before = await bridge.control("/fail-snapshot?times=1000");
    const refused = await bridge.once("POST", `${pathOf(lease)}/sleep`, {});
    assert.match(refused.body.message, /has not made the snapshot/);
    assert.equal(await bridge.sh(lease, "echo more >> note"), "");
    assert.deepEqual(await bridge.control("/fail-snapshot?times=0"), before);

    await sleep(lease);
    await bridge.control("/no-capacity?times=1");
    assert.equal(await bridge.sh(lease, "cat note"), "kept\nmore\n");
  });

  test("a container that stops unwarned leaves the files of its last sleep", async () => {
    const lease = await withNote();
    await sleep(lease);
    await bridge.sh(lease, "echo later > note");
    await bridge.control(`/kill?lease=${lease.id}`);
    assertRefused(await bridge.tryCommand(lease), 410, "lease_lost", /since its last sleep/);
    assert(accepted(await bridge.post(lease, "resume", { held: false })).saved.rolledBackTo);
    assert.equal(await bridge.sh(lease, "cat note"), "kept\n");
  });

  test("a sleeper whose snapshot is gone is lost, and never wakes empty", async () => {
    const lease = await withNote();
    await sleep(lease);
    const before = await bridge.control("/lose-snapshots");
    assertRefused(await bridge.tryCommand(lease), 410, "lease_lost");
    assert.equal((await bridge.ended(lease)).endReason, "lost");
    assert.deepEqual(await counts(), before);
  });

  test("a sleeper's snapshot starts no container, and both outlast a change of the image", async () => {
    const lease = await withNote();
    await sleep(lease);
    const before = [await counts(), await snapshots()];
    accepted(await bridge.call("PUT", `${API}/snapshots/base`, { lease, key: hex() }));
    assert.deepEqual([await counts(), await snapshots()], before);
    const from = { spec: { snapshot: "base" } };
    assert.equal(await bridge.sh(await bridge.acquire(from), "cat note"), "kept\n");
    const states = async () =>
      accepted(await bridge.call("GET", `${API}/snapshots`)).snapshots.map(({ state }) => state);
    assert.deepEqual(await states(), ["ready"]);

    await bridge.redeploy({ RIG_IMAGE_TAG: "second" });
    assert.deepEqual(await states(), ["outdated"]);
    const older = await bridge.acquire(from);
    assert.equal(older.saved.hasOlderImage, true);
    assert.equal(await bridge.sh(older, "cat note"), "kept\n");
    assert.equal(await bridge.sh(lease, "cat note"), "kept\n");
    accepted(await bridge.call("DELETE", `${API}/snapshots/base`));
    assert.deepEqual(await states(), []);
  });

  // The last, since alarms no longer ring by themselves once time has been skipped.
  savesOnTerm(
    bridge,
    ({ id }) => bridge.control(`/terminate?lease=${id}`),
    ({ id }) => bridge.control(`/skip-time?ms=60000&id=${id}`),
  );
});
