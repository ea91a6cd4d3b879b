// Starts bridges for tests: the template on workerd, with the runner in EVERMORE_TEST_RUNNER, and
// the local bridge of the host-harness in EVERMORE_TEST_HARNESS, if that is set.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, describe } from "node:test";

import { removeFolder } from "./bubblewrap.ts";
import { Client, TOKEN } from "./client.ts";

const { EVERMORE_TEST_RUNNER: RUNNER, EVERMORE_TEST_HARNESS: HARNESS } = process.env;

/** A suite of the template alone, whose tests share one bridge. `options` are serve.ts's. */
export function onWorkerd(title, variables, suite, options = {}) {
  on("cloudflare", title, variables, suite, options);
}

/** A suite that holds both of our bridges to the same answers. */
export function onEveryBridge(title, variables, suite) {
  on("cloudflare", title, variables, suite);
  on("local", title, variables, suite);
}

function on(kind, title, variables, suite, options = {}) {
  const skip = kind === "local" && !HARNESS && "set EVERMORE_TEST_HARNESS to a host-harness binary";
  describe(`${title} (${kind})`, { skip, timeout: 300_000 }, () => {
    const bridge = new Client(kind);
    let stop;
    before(async () => {
      stop = await start(bridge, variables, options);
    });
    after(() => stop?.());
    suite(bridge);
  });
}

async function start(bridge, variables, options) {
  const local = bridge.kind === "local";
  assert(
    local || options.image || RUNNER,
    "set EVERMORE_TEST_RUNNER to evermore-runner (cargo build -p bridge-runner)",
  );
  const state = local && mkdtempSync(join(tmpdir(), "bridge-"));
  const [program, ...args] = local
    ? [HARNESS, "bridge", "--listen", "127.0.0.1:0", "--state-dir", state]
    : [
        process.execPath,
        join(import.meta.dirname, "../serve.ts"),
        ...(options.image ? [] : ["--runner", RUNNER]),
        ...Object.entries(options).map(([name, value]) => `--${name}=${value}`),
        "--until-stdin-ends",
      ];
  const { PATH, TMPDIR, DOCKER_HOST, EVERMORE_TEST_HARNESS } = process.env;
  const env = {
    PATH,
    TMPDIR,
    DOCKER_HOST,
    EVERMORE_TEST_HARNESS,
    BRIDGE_AUTH_TOKEN: TOKEN,
    ...variables,
  };
  const child = spawn(program, args, { env, stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "exit");
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const nextUrl = async () => {
    const { value = "" } = await lines.next();
    return /http:\S+/.exec(value)?.[0] ?? assert.fail(`the ${bridge.kind} bridge did not start`);
  };
  bridge.url = await nextUrl();
  if (!local) bridge.controlUrl = await nextUrl();

  return async () => {
    try {
      // The local bridge's sandboxes would outlive it.
      if (local) await bridge.destroyAll();
    } finally {
      child.kill("SIGTERM");
      await exited;
      if (state) await removeFolder(state);
    }
  };
}
