// What the template does when Cloudflare's containers misbehave.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { beforeEach, test } from "node:test";

import { onWorkerd } from "./rig/bridges.ts";
import {
  accepted,
  API,
  assertRefused,
  HOUR,
  newId,
  pathOf,
  TOKEN,
  until,
  V1,
  wish,
} from "./rig/client.ts";

onWorkerd("containers", {}, (bridge) => {
  let startsBefore;
  beforeEach(async () => {
    await bridge.destroyAll();
    const { running, starts } = await bridge.control("/slow-start?ms=0");
    assert.equal(running, 0);
    startsBefore = starts;
  });
  const counts = async () => {
    const { running, starts } = await bridge.control("/counts");
    return { running, starts: starts - startsBefore };
  };
  const noneRuns = () => until("no container runs", async () => (await counts()).running === 0);
  const oneStarts = () => until("a container starts", async () => (await counts()).starts === 1);
  const putOnce = (id, asked) => bridge.once("PUT", `${API}/leases/${id}`, asked);
  const oldPath = `${V1}/leases/acquire`;
  const oldBody = { environmentId: "e", runId: "r" };

  test("a container gets its size, its network and its key, and no token", async () => {
    const usual = await bridge.acquire();
    const chosen = await bridge.acquire({ spec: { instanceType: "basic", network: "none" } });
    const containers = await bridge.control("/containers");
    assert.deepEqual(
      containers.map(({ lease, options }) => [
        lease,
        options.instance,
        options.enableInternet,
        Object.keys(options.env),
      ]),
      [
        [usual.id, "standard-1", true, ["EVERMORE_RUNNER_KEY"]],
        [chosen.id, "basic", false, ["EVERMORE_RUNNER_KEY"]],
      ],
    );
    assert.notDeepEqual(containers[0].options.env, containers[1].options.env);
    assert(!JSON.stringify(containers).includes(TOKEN));
    assertRefused(
      await bridge.put(newId(), wish({ spec: { instanceType: "huge" } })),
      422,
      "unsupported",
      /huge/,
    );
  });

  test("closing the network replaces a reusable lease", async (t) => {
    const server = createServer((_, response) => response.end("reached")).listen(0, "127.0.0.1");
    t.after(() => server.close());
    await once(server, "listening");
    const url = `http://127.0.0.1:${server.address().port}`;
    const script = `node -e 'fetch("${url}").then((r) => r.text(), () => "closed").then(console.log)'`;
    const open = await bridge.acquire({ reusable: true });
    assert.equal(await bridge.sh(open, script), "reached\n");
    assert.equal(
      await bridge.sh(
        await bridge.acquire({ reusable: true, spec: { network: "none" } }, open.id),
        script,
      ),
      "closed\n",
    );
    assert.deepEqual(await counts(), { running: 1, starts: 2 });
  });

  test("a cold start is a 503 to repeat, starts once, and uses up no idle time", async () => {
    await bridge.control(`/slow-start?ms=${HOUR}`);
    const id = newId();
    const asked = wish({ sleepAfterMs: 3000 });
    const first = await putOnce(id, asked);
    assertRefused(first, 503, "starting");
    assert.equal(first.headers.get("retry-after"), "1");
    assert.deepEqual(
      (await bridge.list()).leases.map((lease) => lease.state),
      ["starting"],
    );
    await bridge.control("/slow-start?ms=0");
    assert.equal(accepted(await bridge.put(id, asked)).state, "running");
    assert.equal((await counts()).starts, 1);
  });

  test("a destroy during a cold start leaves no container", async () => {
    await bridge.control(`/slow-start?ms=${HOUR}`);
    const id = newId();
    const asked = wish();
    const acquire = bridge.put(id, asked);
    await oneStarts();
    accepted(await bridge.destroy({ id, ...asked }));
    assertRefused(await acquire, 410, "lease_lost");
    assert.deepEqual(await counts(), { running: 0, starts: 1 });
  });

  test("no capacity is a 503 that holds no slot, and the same acquire then works", async () => {
    await bridge.control("/no-capacity?times=2");
    const id = newId();
    const asked = wish();
    for (let round = 0; round < 2; round++)
      assertRefused(await putOnce(id, asked), 503, "no_capacity");
    assert.equal((await bridge.show({ id })).endReason, "failed");
    await until("the slot is free", async () => (await bridge.health()).liveLeases === 0);
    assert.equal(accepted(await bridge.put(id, asked)).generation, asked.generation);
  });

  test("for a 0.1 client, the bridge itself waits for capacity", async () => {
    await bridge.control("/no-capacity?times=2");
    accepted(await bridge.once("POST", oldPath, oldBody));
    assert.deepEqual(await counts(), { running: 1, starts: 1 });
  });

  test("a 0.1 client that gives up on a start leaves no container", async () => {
    await bridge.control(`/slow-start?ms=${HOUR}`);
    const headers = { authorization: `Bearer ${TOKEN}` };
    const acquire = request(bridge.url + oldPath, { method: "POST", headers });
    const cut = once(acquire.end(JSON.stringify(oldBody)), "error");
    await oneStarts();
    const [lease] = (await bridge.list()).leases;
    // A plain close would look to workerd like a client that has only finished sending.
    acquire.socket.resetAndDestroy();
    await cut;
    assert.equal((await bridge.ended(lease)).endReason, "destroyed");
  });

  test("a container that crashes, or a workspace that can't be made, fails the acquire", async () => {
    await bridge.control("/crash-on-start?times=1");
    assertRefused(await bridge.put(newId(), wish()), 500, "internal_error", /exit code: 1/);
    const reply = await bridge.put(newId(), wish({ cwd: "/proc/nowhere" }));
    assert.notEqual(reply.status, 200);
    assert.match(reply.body.message, /\/proc\/nowhere/);
    await noneRuns();
    await until("the slots are free", async () => (await bridge.health()).liveLeases === 0);
  });

  test("a container that dies frees its slot unasked, and is never started again", async () => {
    const lease = await bridge.acquire();
    await bridge.control("/kill");
    await until("the slot is free", async () => (await bridge.health()).liveLeases === 0);
    assertRefused(await bridge.tryCommand(lease), 410, "lease_lost", /has ended/);
    assert.deepEqual(await counts(), { running: 0, starts: 1 });
  });

  for (const [call, make] of Object.entries({
    "a command": (lease) => bridge.tryCommand(lease),
    "a resume": (lease) => bridge.post(lease, "resume", { held: false }),
    "a stop": (lease) => bridge.post(lease, "keep", { stopCommands: true }),
  })) {
    test(`${call} finds that the container was replaced, which is then destroyed`, async () => {
      const lease = await bridge.acquire();
      await bridge.control("/replace");
      assertRefused(await make(lease), 410, "lease_lost");
      assert.equal((await bridge.ended(lease)).endReason, "lost");
      await noneRuns();
    });
  }

  test("a replaced container is not passed off as the reusable lease that it was", async () => {
    const old = await bridge.acquire({ reusable: true });
    await bridge.control("/replace");
    assert.notEqual((await bridge.acquire({ reusable: true }, old.id)).generation, old.generation);
    assert.deepEqual(await counts(), { running: 1, starts: 2 });
  });

  test("losing only the connection to a container loses no lease", async () => {
    const lease = await bridge.acquire();
    const command = await bridge.leave(lease, "cat; echo survived");
    const watched = async () => (await bridge.control("/containers"))[0].monitors === 1;
    await until("it is watched", watched);
    await bridge.control("/cut-monitor");
    await until("it is watched again", async () => (await bridge.show(lease)) && watched());
    assert.equal((await bridge.finish(lease, command)).stdout, "survived\n");
  });

  test("a destroy that Cloudflare does not confirm is reported, then finished unasked", async () => {
    const lease = await bridge.acquire();
    await bridge.control("/fail-destroy?times=1000");
    assertRefused(await bridge.once("DELETE", pathOf(lease)), 503, "unavailable", /not confirmed/);
    assert.equal((await bridge.show(lease)).state, "ending");
    assert.equal((await bridge.health()).liveLeases, 1);
    assertRefused(await bridge.tryCommand(lease), 410, "lease_lost");
    // Nor is it proof that the connection to the container is lost.
    await bridge.control("/cut-monitor");
    assertRefused(await bridge.once("DELETE", pathOf(lease)), 503, "unavailable");
    assert.equal((await bridge.show(lease)).state, "ending");
    await bridge.control("/fail-destroy?times=0");
    await noneRuns();
    assert.equal((await bridge.ended(lease)).endReason, "destroyed");
  });

  test("a slot is freed even if the register misses the lease's end", async () => {
    await bridge.control("/lose-update?times=2");
    accepted(await bridge.destroy(await bridge.acquire()));
    await until("the slot is free", async () => (await bridge.health()).liveLeases === 0);
  });

  test("a client's disconnect closes its connection to the runner", async () => {
    const lease = await bridge.acquire();
    const [{ port }] = await bridge.control("/containers");
    const established = new RegExp(`: 0100007F:0*${port.toString(16)} \\S+ 01 `, "gi");
    const sockets = () => readFileSync("/proc/net/tcp", "utf8").match(established)?.length ?? 0;
    const id = await bridge.leave(lease, "cat");
    const output = `${pathOf(lease)}/commands/${id}/output?offset=0`;
    const streams = await Promise.all(
      Array.from({ length: 12 }, () => bridge.fetch("GET", output)),
    );
    await until("the connections show", () => sockets() >= streams.length);
    await Promise.all(streams.map((stream) => stream.body.cancel()));
    await until("the connections close", () => sockets() === 0);
  });
});
