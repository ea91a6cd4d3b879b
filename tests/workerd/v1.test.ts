// The commands of a client of the 0.1 bridge. Its leases are in tests/tests/leases.

import assert from "node:assert/strict";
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
  const command = ({ providerLeaseId, metadata }, script, changes = {}) => ({
    ...{ providerLeaseId, command: "sh", args: ["-c", script], cwd: metadata.remoteCwd },
    ...{ env: {}, stdin: null, timeoutMs: 60_000, streamOutput: false, ...changes },
  });
  const exec = (...what) => post("/exec", command(...what));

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

  test("a bad exec is refused, and the next one works", async () => {
    const lease = await acquire();
    for (const reply of [
      await post("/exec", `{"providerLeaseId": "${lease.providerLeaseId}", "command": `),
      await exec(lease, "true", { env: { "NOT A NAME": "" } }),
    ]) {
      assertRefused(reply, 400, "invalid_request");
    }
    assert.equal(accepted(await exec(lease, "true")).exitCode, 0);
  });
});
