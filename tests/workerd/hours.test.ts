// What takes the template minutes or hours, on a clock that the rig moves.

import assert from "node:assert/strict";
import { afterEach, before, test } from "node:test";

import { onWorkerd } from "./rig/bridges.ts";
import { accepted, API, assertRefused, HOUR, until, wish } from "./rig/client.ts";

const MINUTE = 60_000;
const NOTHING = { records: 0, hasAlarm: false };

onWorkerd("as hours pass", {}, (bridge) => {
  const skip = (ms, { id }) => bridge.control(`/skip-time?ms=${ms}&id=${id}`);
  const loseAlarm = ({ id }) => bridge.control(`/lose-alarm?id=${id}`);
  const listed = async () => (await bridge.list("?ended=true")).leases.map(({ id }) => id);
  before(() => skip(HOUR, { id: "none" }));
  afterEach(() => bridge.destroyAll());

  test("an ended lease is remembered for a day, and then nothing is stored or set to wake", async () => {
    const lease = await bridge.acquire();
    accepted(await bridge.destroy(lease));
    await skip(24 * HOUR - 5 * MINUTE, lease);
    assert.deepEqual(await listed(), [lease.id]);
    const late = await bridge.put(lease.id, wish({ generation: lease.generation }));
    assertRefused(late, 410, "lease_lost");

    assert.deepEqual((await skip(5 * MINUTE, lease)).lease, NOTHING);
    assert.deepEqual(await listed(), []);
    assert.deepEqual(await skip(24 * HOUR, lease), { register: NOTHING, lease: NOTHING });
    assert.equal(await bridge.sh(await bridge.acquire({}, lease.id), "echo anew"), "anew\n");
  });

  test("the register's sweep frees a slot whose end it never heard of", async () => {
    await bridge.control("/lose-update?times=1");
    const lease = await bridge.acquire();
    accepted(await bridge.destroy(lease));
    await loseAlarm(lease);
    assert.equal((await bridge.health()).liveLeases, 1);
    await skip(5 * MINUTE, lease);
    assert.equal((await bridge.health()).liveLeases, 0);
  });

  test("the register's sweep gives a live lease its missing alarm back", async () => {
    const lease = await bridge.acquire({ keepAlive: true });
    assert.equal((await loseAlarm(lease)).lease.hasAlarm, false);
    assert.equal((await skip(5 * MINUTE, lease)).lease.hasAlarm, true);
    assert.equal(await bridge.sh(lease, "echo alive"), "alive\n");
  });

  test("the register's sweep ends an abandoned lease whose alarm has gone missing", async () => {
    const lease = await bridge.acquire({ held: true, keepAlive: true });
    await loseAlarm(lease);
    await skip(15 * MINUTE, lease);
    await until("its container stops", async () => (await bridge.control("/counts")).running === 0);
    assert.equal((await bridge.ended(lease)).endReason, "abandoned");
  });

  test("the sweep asks a sleeper only once a day, and a listing shows it asleep", async () => {
    const lease = await bridge.acquire({ sleeps: true });
    accepted(await bridge.post(lease, "sleep", {}));
    assert.equal((await bridge.list()).leases[0].state, "asleep");
    await loseAlarm(lease);
    assert.equal((await skip(10 * MINUTE, lease)).lease.hasAlarm, false);
    assert.equal((await skip(24 * HOUR, lease)).lease.hasAlarm, true);
    assert.equal((await bridge.control("/counts")).running, 0);
  });

  test("the usage book counts nothing twice, bounds a day's rows, and forgets old days", async () => {
    const lease = await bridge.acquire();
    accepted(await bridge.destroy(lease));
    const { now } = await bridge.show(lease);
    const usage = async (by) =>
      accepted(await bridge.call("GET", `${API}/usage?since=${now - 24 * HOUR}&by=${by}`));
    const before = (await usage("day")).total.boots;
    for (const leases of [100, 2100]) await bridge.control(`/seed?leases=${leases}&days=1`);
    const { rows, total } = await usage("issue");
    assert.equal(total.boots, before + 2100);
    assert(rows.find(({ name }) => name === null).totals.boots >= before + 100);
    assert.equal(rows.length, 1000);
    // An earlier test's lease may have one of that day's rows.
    assert.match(rows.at(-1).name, /^\(100[12] others\)$/);
    assert.equal(
      rows.reduce((sum, { totals }) => sum + totals.boots, 0),
      total.boots,
    );
    assert.equal((await bridge.list("?ended=true&limit=1000")).next, null);

    await skip(401 * 24 * HOUR, lease);
    accepted(await bridge.destroy(await bridge.acquire()));
    assert.equal((await usage("day")).total.boots, 1);
  });
});
