// The package's worker under the host's own worker manager, without the rest of the host.

import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { MODULES } from "./account.ts";
import { atEnd, folder } from "./scratch.ts";
import { SET_UP } from "./tap.ts";

// The host's logger reads these as it loads.
Object.assign(process.env, { PAPERCLIP_HOME: folder("home"), PAPERCLIP_LOG_LEVEL: "silent" });
const { createPluginWorkerHandle } = await import(
  join(MODULES, "@paperclipai/server/dist/services/plugin-worker-manager.js")
);

export type Worker = Awaited<ReturnType<typeof startWorker>>;
export type Sandbox = Awaited<ReturnType<Worker["acquire"]>>;

/** `root` is an unpacked package. */
export async function startWorker(root: string, limits: object = {}) {
  const handle = createPluginWorkerHandle(randomUUID(), {
    entrypointPath: join(root, "dist/worker.js"),
    manifest: (await import(join(root, "dist/manifest.js"))).default,
    config: {},
    instanceInfo: { instanceId: "test", hostVersion: "0.0.0" },
    apiVersion: 1,
    hostHandlers: {},
    autoRestart: false,
    rpcTimeoutMs: 120_000,
    ...limits,
  });
  await handle.start();
  atEnd(() => handle.stop());

  /** The host's calls about one lease, which it has stored as `lease`. */
  function use(config: object, lease: { providerLeaseId: string; metadata: object }, scope = newScope()) {
    const call = (method: string, params: object, onLog?: (stream: string, chunk: string) => void) =>
      handle.call(method, { ...scope, config, ...params }, undefined, onLog);
    const route = { ...scope, providerLeaseId: lease.providerLeaseId };
    const stored = { providerLeaseId: lease.providerLeaseId, leaseMetadata: lease.metadata };
    const shell = (script: string, params: object = {}, onLog?: Parameters<typeof call>[2]) =>
      call("environmentExecute", { lease, command: "sh", args: ["-c", script], ...params }, onLog);
    return {
      lease,
      route,
      call,
      shell,
      installStandIns: () => call("environmentExecute", { lease, command: "sh", stdin: SET_UP }),
      resume: () => call("environmentResumeLease", stored),
      release: (params: object = {}) => call("environmentReleaseLease", { ...stored, ...params }),
      openChannel: (script: string) => handle.openDuplexChannel({ ...route, command: ["sh", "-c", script] }),
    };
  }

  async function acquire(config: object) {
    const scope = newScope();
    return use(
      config,
      await handle.call("environmentAcquireLease", { ...scope, config, runId: randomUUID() }),
      scope,
    );
  }
  return { handle, use, acquire };
}

function newScope() {
  return { driverKey: "cloudflare", companyId: randomUUID(), environmentId: randomUUID() };
}
