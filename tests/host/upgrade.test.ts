// What the 0.1 plugin leaves in the host keeps working: its config, and its leases.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { startLocalBridge, startOldBridge, type Bridge } from "./rig/bridge.ts";
import { unpack } from "./rig/package.ts";
import { startWorker } from "./rig/worker.ts";

const worker = await startWorker(unpack());

/** Every default that the 0.1 plugin saved, and the host's own keys. */
const SAVED = {
  reuseLease: false,
  keepAlive: false,
  sleepAfter: "1h",
  normalizeId: true,
  requestedCwd: "/workspace/evermore",
  sessionStrategy: "named",
  sessionId: "evermore",
  timeoutMs: 300_000,
  bridgeRequestTimeoutMs: 300_000,
  previewHostname: null,
  streamRunLogs: true,
};

/** A request as the 0.1 plugin makes it. */
function post({ url, token }: Bridge, route: string, body: object) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  return fetch(`${url}/api/evermore-sandbox/v1${route}`, {
    method: "POST",
    headers,
    body: JSON.stringify(body),
  });
}

test("a config saved for the 0.1 plugin validates, and none of its values changes", async () => {
  // The token is the id of a stored secret.
  const config = {
    ...SAVED,
    bridgeBaseUrl: "https://bridge.example.workers.dev",
    bridgeAuthToken: randomUUID(),
  };
  const result = await worker.handle.call("environmentValidateConfig", { driverKey: "cloudflare", config });
  assert.deepEqual([result.ok, result.errors, result.warnings], [true, [], []]);
  for (const [key, value] of Object.entries(config))
    assert.equal(result.normalizedConfig[key] ?? null, value, key);
});

for (const [name, start] of [
  ["a 0.1 bridge", startOldBridge],
  ["our bridge", startLocalBridge],
] as const) {
  test(`a lease that the 0.1 plugin acquired on ${name} is resumed, used and released`, async () => {
    const bridge = await start();
    const acquired = await (
      await post(bridge, "/leases/acquire", { ...SAVED, environmentId: randomUUID(), runId: randomUUID() })
    ).json();
    const { providerLeaseId } = acquired;
    // The host stores a lease's metadata laid over its config.
    const metadata = { driver: "sandbox", sandboxProviderPlugin: true, ...SAVED, ...acquired.metadata };
    const sandbox = worker.use({ ...SAVED, ...bridge.config }, { providerLeaseId, metadata });

    assert.equal((await sandbox.resume()).providerLeaseId, providerLeaseId);
    const { cwd } = await sandbox.call("environmentRealizeWorkspace", {
      lease: sandbox.lease,
      workspace: {},
    });
    assert.equal(cwd, metadata.remoteCwd);
    const { exitCode, stdout } = await sandbox.shell("printf 'a\\000b'; cat; exit 4", { stdin: "c" });
    assert.deepEqual({ exitCode, stdout }, { exitCode: 4, stdout: "a\0bc" });
    await sandbox.release();
    assert.equal((await post(bridge, "/leases/resume", { ...SAVED, providerLeaseId })).status, 409);
  });
}
