// What a client of the 0.1 bridge gets from ours.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { beforeEach, test } from "node:test";

import { onEveryBridge } from "./rig/bridges.ts";
import { accepted, assertRefused, V1 } from "./rig/client.ts";

const UUID = "0f8fad5b-d9cb-469f-a165-70867728950e";
const SETTINGS = {
  requestedCwd: "/workspace/old",
  keepAlive: false,
  sleepAfter: "10m",
  normalizeId: true,
  sessionStrategy: "named",
  sessionId: "evermore",
  timeoutMs: 300_000,
};

onEveryBridge("the 0.1 routes", {}, (bridge) => {
  beforeEach(() => bridge.destroyAll());
  const post = (route, body) => bridge.once("POST", V1 + route, body);
  const acquire = async (changes = {}) => {
    const ids = { environmentId: UUID, runId: UUID, issueId: null, reuseLease: false };
    return accepted(await post("/leases/acquire", { ...SETTINGS, ...ids, ...changes }));
  };
  const resume = ({ providerLeaseId }) => post("/leases/resume", { ...SETTINGS, providerLeaseId });
  const command = ({ providerLeaseId, metadata }, script, changes = {}) => ({
    ...{ providerLeaseId, command: "sh", args: ["-c", script], cwd: metadata.remoteCwd },
    ...{ env: {}, stdin: null, timeoutMs: 60_000, streamOutput: false, ...changes },
  });
  const exec = (...what) => post("/exec", command(...what));

  test("the routes answer under the host's other name too", async () => {
    const health = await bridge.once("GET", "/api/paperclip-sandbox/v1/health");
    assert.equal(accepted(health).provider, "cloudflare");
  });

  test("health has the 0.1 shape", async () => {
    const { bridgeVersion, ...rest } = accepted(await bridge.once("GET", `${V1}/health`));
    assert.equal(bridgeVersion, (await bridge.health()).bridge.version);
    const capabilities = { reuseLease: true, namedSessions: true, previewUrls: false };
    assert.deepEqual(rest, { ok: true, provider: "cloudflare", capabilities });
  });

  test("a probe runs in a sandbox that it then destroys", async () => {
    const { summary, ...rest } = accepted(await post("/probe", SETTINGS));
    const { remoteCwd } = rest.metadata;
    assert.match(summary, /\w/);
    assert.match(remoteCwd, /\/workspace\/old$/);
    const metadata = {
      provider: "cloudflare",
      remoteCwd,
      namedSessions: true,
      stdout: `${remoteCwd}\n`,
    };
    assert.deepEqual(rest, { ok: true, metadata });
    assert.equal((await bridge.health()).liveLeases, 0);
  });

  test("acquire and resume give the 0.1 id and metadata, for a lease that ends by idling", async () => {
    const lease = await acquire();
    const {
      providerLeaseId: id,
      metadata: { remoteCwd },
    } = lease;
    assert.match(id, new RegExp(`^pc-${UUID}-[0-9a-f]{8}$`));
    assert.match(remoteCwd, /\/workspace\/old$/);
    const expected = (resumedLease) => ({
      providerLeaseId: id,
      metadata: {
        ...{ provider: "cloudflare", remoteCwd, sandboxId: id, sessionStrategy: "named" },
        ...{
          sessionId: "evermore",
          keepAlive: false,
          sleepAfter: "10m",
          normalizeId: true,
          resumedLease,
        },
      },
    });
    assert.deepEqual(lease, expected(false));
    assert.deepEqual(accepted(await resume(lease)), expected(true));
    const { owner, heldUntil, deadline, lastActiveAt } = await bridge.show({ id });
    assert.deepEqual(
      [owner.client, owner.runId, heldUntil, deadline - lastActiveAt],
      ["0.1", UUID, null, 600_000],
    );
  });

  test("a name that an id can't hold gets the plugin's hash", async () => {
    const hash = (name) =>
      createHash("sha256")
        .update(`${Buffer.byteLength(name)}:${name}`)
        .digest("hex")
        .slice(0, 16);
    for (const [environmentId, normalizeId, stem] of [
      ["Prod_1", true, "pc-env-prod-1"],
      ["环😀x/", false, "pc-env---x"],
      ["a--b", true, "pc-env-a--b"],
      ["x".repeat(70), true, `pc-env-${"x".repeat(38)}`],
    ]) {
      const { providerLeaseId } = await acquire({ environmentId, normalizeId, reuseLease: true });
      assert.equal(providerLeaseId, `${stem}--${hash(`pc-env-${environmentId}`)}`);
    }
    const exact = await acquire({ environmentId: "Prod_1", normalizeId: false, reuseLease: true });
    assert.equal(exact.providerLeaseId, "pc-env-Prod_1");
  });

  test("under reuseLease, release keeps the sandbox for the next acquire", async () => {
    const reuse = { reuseLease: true, keepAlive: true };
    const lease = await acquire(reuse);
    assert.equal(lease.providerLeaseId, `pc-env-${UUID}`);
    accepted(await exec(lease, "echo kept > file"));
    const release = await post("/leases/release", {
      providerLeaseId: lease.providerLeaseId,
      ...reuse,
    });
    assert.deepEqual(accepted(release), { ok: true });
    assert.equal(accepted(await exec(await acquire(reuse), "cat file")).stdout, "kept\n");
  });

  test("release and delete destroy, can be repeated, and nothing revives the sandbox", async () => {
    for (const end of [
      (id) => post("/leases/release", { providerLeaseId: id, reuseLease: false, keepAlive: false }),
      (id) => bridge.once("DELETE", `${V1}/leases/${id}`),
    ]) {
      const lease = await acquire();
      for (const id of [lease.providerLeaseId, lease.providerLeaseId, "pc-never-seen"]) {
        assert.deepEqual(accepted(await end(id)), { ok: true });
      }
      assertRefused(await exec(lease, "true"), 409, "sandbox_state_lost");
      assertRefused(await resume(lease), 409, "sandbox_state_lost");
      assert.equal((await bridge.health()).liveLeases, 0);
    }
  });

  test("exec gives the exact result, wherever a large body names its lease", async () => {
    const lease = await acquire();
    const stdin = '"providerLeaseId":"x" é'.repeat(400_000);
    const script = 'wc -c; printf "a\\000$X" >&2; exit 3';
    const first = command(lease, script, { env: { X: "b", providerLeaseId: "y" }, stdin });
    const { providerLeaseId, ...rest } = first;
    for (const body of [first, { ...rest, providerLeaseId }]) {
      assert.deepEqual(accepted(await post("/exec", body)), {
        ...{ exitCode: 3, signal: null, timedOut: false },
        ...{ stdout: `${Buffer.byteLength(stdin)}\n`, stderr: "a\0b" },
      });
    }
  });

  test("streamed exec sends events as they happen, then the whole result", async () => {
    const lease = await acquire();
    const script = "printf one; until test -e go; do sleep 0.05; done";
    const response = await bridge.fetch(
      "POST",
      `${V1}/exec`,
      command(lease, script, { streamOutput: true }),
    );
    assert.match(response.headers.get("content-type"), /^text\/event-stream/);
    let text = "";
    for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
      text += chunk;
      if (text.includes("one")) accepted(await exec(lease, "touch go"));
    }
    const events = [...text.matchAll(/^event: (\w+)\ndata: (.*)\n\n/gm)];
    assert.deepEqual(
      events.map(([, name, data]) => [name, JSON.parse(data)]),
      [
        ["stdout", { data: "one" }],
        ["complete", { exitCode: 0, signal: null, timedOut: false, stdout: "one", stderr: "" }],
      ],
    );
  });

  test("errors have the 0.1 codes", async () => {
    assertRefused(
      await bridge.once("GET", `${V1}/health`, null, { token: "wrong" }),
      401,
      "unauthorized",
    );
    assertRefused(await post("/nothing", {}), 404, "not_found");
    const lease = await acquire();
    for (const reply of [
      await post("/leases/acquire", { ...SETTINGS, runId: UUID }),
      await post("/leases/acquire", {
        ...SETTINGS,
        environmentId: UUID,
        runId: UUID,
        sleepAfter: "soon",
      }),
      await post("/leases/resume", SETTINGS),
      await post("/probe", "not JSON"),
      await post("/exec", "not JSON"),
      await post("/exec", `{"providerLeaseId": "${lease.providerLeaseId}", "command": `),
      await post("/exec", { command: "true" }),
      await post("/exec", { providerLeaseId: "../x", command: "true" }),
      await exec(lease, "true", { env: { "NOT A NAME": "" } }),
    ]) {
      assertRefused(reply, 400, "invalid_request");
    }
    assert.equal(accepted(await exec(lease, "true")).exitCode, 0);
  });
});
