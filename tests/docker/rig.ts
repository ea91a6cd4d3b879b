// What the tests of real containers share. They use the engine at EVERMORE_TEST_DOCKER, and must
// run in its network; `cargo xtask test` sees to both.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, beforeEach, describe, test } from "node:test";

import { Client, hex, TOKEN, until } from "../workerd/rig/client.ts";
import { docker } from "../workerd/rig/docker.ts";
import { TemplateCopy } from "../workerd/rig/template.ts";

/** An address that is kept for documentation. ./engine puts it on its loopback device. */
const OUTSIDE = "198.51.100.1";

function required(name, what) {
  return process.env[name] || assert.fail(`set ${name} to ${what}`);
}

process.env.DOCKER_HOST = required("EVERMORE_TEST_DOCKER", "the address of a Docker engine");
const HARNESS = required("EVERMORE_TEST_HARNESS", "a host-harness binary");
export const STATIC_RUNNER = required("EVERMORE_TEST_STATIC_RUNNER", "a static evermore-runner");

/** A suite whose tests share one `wrangler dev` of the template, or of another entry point. */
export function underWranglerDev(title, suite, entry = "src/index.ts") {
  describe(title, { timeout: 900_000 }, () => {
    const bridge = new Client("cloudflare");
    // It is part of the names of its containers.
    const name = `test-${hex(4)}`;
    let template, child, closed;
    before(async () => {
      template = new TemplateCopy(STATIC_RUNNER);
      writeFileSync(join(template.path, ".dev.vars"), `BRIDGE_AUTH_TOKEN=${TOKEN}\n`);
      const flags = ["--name", name, "--ip", "127.0.0.1", "--port", "0", "--inspector-port", "0"];
      const [node, args, options] = template.command(
        "wrangler",
        "dev",
        entry,
        "--config=wrangler.jsonc",
        ...flags,
      );
      child = spawn(node, args, { ...options, stdio: ["ignore", "pipe", "inherit"] });
      closed = once(child, "close");
      const ready = Promise.withResolvers();
      createInterface(child.stdout).on("line", (line) => {
        const url = /Ready on (http:[/\d.:]+)/.exec(line)?.[1];
        if (url) ready.resolve(url);
      });
      bridge.url = await Promise.race([ready.promise, closed.then(() => undefined)]);
      assert(bridge.url, "wrangler dev did not start; its message is above");
    });
    after(async () => {
      child?.kill("SIGTERM");
      await closed;
      template?.remove();
      // wrangler leaves the sidecars behind, or is still removing them.
      await until("its containers are gone", async () => {
        const left = await docker("ps", "--all", "--quiet", `--filter=name=${name}`);
        if (left) await docker("rm", "--force", ...left.split("\n")).catch(() => {});
        return !left;
      });
    });
    suite(bridge, name);
  });
}

/** Runs `doctor` or `conformance` through the real component, and gives its report. */
async function check(bridge, subcommand) {
  const args = [subcommand, "--config", "-"];
  const env = { PATH: process.env.PATH, BRIDGE_AUTH_TOKEN: TOKEN };
  const { promise, resolve } = Promise.withResolvers();
  const child = execFile(HARNESS, args, { env }, (_, stdout, stderr) => resolve(stdout + stderr));
  child.stdin.end(JSON.stringify({ bridgeBaseUrl: bridge.url, previewHostname: "localhost" }));
  return promise;
}

/** Declares the tests that the shipped image must pass, whatever starts it. */
export function imageTests(bridge) {
  beforeEach(() => bridge.destroyAll());

  for (const subcommand of ["doctor", "conformance"]) {
    test(`it passes \`${subcommand}\`, and no lease is left`, async (t) => {
      const report = await check(bridge, subcommand);
      const forTheLocalBridge = subcommand === "conformance" ? 18 : 0;
      // Where a closed container keeps a route, the check of that can prove nothing with a bridge
      // on loopback. A test below does.
      const skipped = forTheLocalBridge + (report.includes("from an open sandbox either") ? 1 : 0);
      const summary = new RegExp(`\\d+ passed, 0 failed, ${skipped} skipped$`, "m");
      const [counts] = summary.exec(report) ?? assert.fail(report);
      t.diagnostic(counts);
      assert.deepEqual((await bridge.list()).leases, []);
    });
  }

  test("the static runner is PID 1, as root, and reaps orphans", async (t) => {
    const lease = await bridge.acquire();
    t.after(() => bridge.destroy(lease));
    assert.equal(
      await bridge.sh(lease, "ps -o user=,args= -p 1 | tr -s ' '"),
      "root evermore-runner --listen 0.0.0.0:8420\n",
    );
    assert.match(
      await bridge.sh(lease, "ldd /usr/local/bin/evermore-runner 2>&1 || true"),
      /statically linked|not a dynamic/,
    );
    const orphan = Number(await bridge.sh(lease, "setsid sleep 600 > /dev/null 2>&1 & echo $!"));
    await bridge.sh(lease, `kill ${orphan}; while [ -e /proc/${orphan} ]; do sleep 0.05; done`);
  });

  test("a sandbox reaches a server outside, unless its network is closed", async (t) => {
    const server = createServer((_, response) => response.end("reached")).listen(0, OUTSIDE);
    t.after(() => server.close());
    await once(server, "listening");
    const script = `curl --silent --max-time 20 http://${OUTSIDE}:${server.address().port} || printf closed`;
    for (const network of ["private", "none"]) {
      const lease = await bridge.acquire({ spec: { network } });
      t.after(() => bridge.destroy(lease));
      assert.equal(await bridge.sh(lease, script), network === "private" ? "reached" : "closed");
    }
  });

  test("its tools build C and C++ with make, and make a Python environment", async (t) => {
    const lease = await bridge.acquire();
    t.after(() => bridge.destroy(lease));
    const script = `set -e
      printf '#include <stdio.h>\\nint main() { puts("c"); }' > one.c
      printf '#include <cstdio>\\nint main() { std::puts("c++"); }' > two.cc
      make --silent one two && ./one && ./two
      python -m venv env && env/bin/python -c 'import pip; print("pip")'
      node -p '"node"'; npm --version > /dev/null
      git init --quiet && ssh -V 2> /dev/null && curl --version > /dev/null`;
    assert.equal(await bridge.sh(lease, script), "c\nc++\npip\nnode\n");
  });
}
